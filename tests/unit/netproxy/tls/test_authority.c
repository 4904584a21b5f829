#include "tests/unit/netproxy/tls/scratch.h"

#include <mbedtls/pem.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "netproxy/tls/authority.h"
#include "netproxy/tls/certificate.h"
#include "netproxy/tls/tls.h"

struct file {
	char text[4096];
};

static struct file
load(const char *path)
{
	struct file file;

	assert_true(fd_read_file(AT_FDCWD, path, file.text, sizeof(file.text)) > 0);
	return file;
}

static void
store(const char *path, const char *text)
{
	AUTO_CLOSE int fd = fd_open(state, path, O_WRONLY | O_CREAT | O_TRUNC, 0600, 0);

	assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
}

static bool
holds(const char *path, struct file expected)
{
	struct file found = load(path);

	return same(found.text, expected.text);
}

static int
mode_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status.st_mode & 07777;
}

static int
try_context(void)
{
	struct tls_context *context = NULL;
	int code = tls_context_create(state, &context);

	tls_context_free(context);
	return code;
}

static struct certificate
issue(const char *path, const char *host, int days)
{
	mbedtls_pk_context authority, key;
	struct certificate_request request = { &authority, host ? &key : &authority, host,
					       time(NULL) + days * CERTIFICATE_DAY };
	struct certificate certificate;
	struct file pem = load(KEY);
	size_t length;

	mbedtls_pk_init(&authority);
	mbedtls_pk_init(&key);
	assert_int_equal(library_parse_key(&authority, pem.text), 0);
	assert_int_equal(library_make_key(&key), 0);
	assert_int_equal(certificate_issue(&request, &certificate), 0);
	assert_int_equal(mbedtls_pem_write_buffer("-----BEGIN CERTIFICATE-----\n",
						  "-----END CERTIFICATE-----\n", certificate.der,
						  certificate.length, (unsigned char *)pem.text,
						  sizeof(pem.text), &length),
			 0);
	store(path, pem.text);
	mbedtls_pk_free(&authority);
	mbedtls_pk_free(&key);
	return certificate;
}

static bool
openssl_accepts(char *roots, char *option, char *host)
{
	char *argv[] = { "openssl",  "verify",    "-x509_strict", "-check_ss_sig",
			 "-purpose", "sslserver", "-trusted",     roots,
			 option,     host,        "leaf.pem",     NULL };
	int status;
	pid_t pid;

	if (posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) != 0) {
		print_message("needs openssl\n");
		skip();
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return status == 0;
}

static void
it_is_made_once_with_a_private_key(UNUSED void **unused)
{
	mode_t mask = umask(077);
	struct file key, certificate;

	assert_int_equal(try_context(), -ENOENT);
	assert_int_equal(tls_make_authority(state), 0);
	umask(mask);
	assert_int_equal(mode_of(KEY), 0600);
	assert_int_equal(mode_of(AUTHORITY_CERTIFICATE), 0644);
	key = load(KEY);
	certificate = load(AUTHORITY_CERTIFICATE);
	assert_null(strstr(certificate.text, "PRIVATE"));
	assert_int_equal(tls_make_authority(state), 0);
	assert_true(holds(KEY, key) && holds(AUTHORITY_CERTIFICATE, certificate));
	assert_int_equal(try_context(), 0);
}

static void
makers_at_once_agree(UNUSED void **unused)
{
	const char *copies[] = { "a", "b", "c", "d", "e", "f" };
	int status;

	FOR_EACH(copy, copies)
		if (fork() == 0)
			_exit(tls_make_authority(state) < 0 ||
			      link(AUTHORITY_CERTIFICATE, *copy) < 0);
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
	FOR_EACH(copy, copies)
		assert_true(holds(*copy, load(AUTHORITY_CERTIFICATE)));
	assert_int_equal(try_context(), 0);
}

static void
strict_clients_accept_its_leaves(UNUSED void **unused)
{
	const char with_null[] = "\x2a\x86\x48\xce\x3d\x04\x03\x02\x05\x00";
	struct certificate leaf;
	char longest[254] = "";

	assert_int_equal(tls_make_authority(state), 0);
	leaf = issue("leaf.pem", "a.test", 1);
	assert_non_null(memmem(leaf.der, leaf.length, with_null, 8));
	assert_null(memmem(leaf.der, leaf.length, with_null, 10));
	assert_true(openssl_accepts(AUTHORITY_CERTIFICATE, "-verify_hostname", "a.test"));
	assert_false(openssl_accepts(AUTHORITY_CERTIFICATE, "-verify_hostname", "b.test"));

	for (size_t i = 0; i < sizeof(longest) - 1; i++)
		longest[i] = i % 64 == 63 ? '.' : 'a';
	issue("leaf.pem", longest, 40 * 365); /* from 2050 on, a date has another form */
	assert_true(openssl_accepts(AUTHORITY_CERTIFICATE, "-verify_hostname", longest));
	issue("leaf.pem", "::1", 1);
	assert_true(openssl_accepts(AUTHORITY_CERTIFICATE, "-verify_ip", "::1"));
}

static void
renewal_keeps_running_sandboxes_trusting(UNUSED void **unused)
{
	assert_int_equal(tls_make_authority(state), 0);
	issue(AUTHORITY_CERTIFICATE, NULL, -1);
	assert_int_equal(try_context(), -EKEYEXPIRED);
	issue(AUTHORITY_CERTIFICATE, NULL, 300);
	assert_int_equal(try_context(), 0);
	assert_int_equal(link(AUTHORITY_CERTIFICATE, "old.pem"), 0);
	assert_int_equal(tls_make_authority(state), 0);
	assert_false(holds(AUTHORITY_CERTIFICATE, load("old.pem")));
	issue("leaf.pem", "a.test", 1);
	assert_true(openssl_accepts("old.pem", "-verify_hostname", "a.test"));
	assert_true(openssl_accepts(AUTHORITY_CERTIFICATE, "-verify_hostname", "a.test"));
}

static void
damage_is_named_and_mended(UNUSED void **unused)
{
	const char *paths[] = { KEY, AUTHORITY_CERTIFICATE };

	assert_int_equal(tls_make_authority(state), 0);
	FOR_EACH(path, paths) {
		assert_int_equal(truncate(*path, 100), 0);
		store("authority/draft", "left by a crash");
		assert_int_equal(try_context(), -EBADMSG);
		assert_said(*path);
		assert_int_equal(tls_make_authority(state), 0);
		assert_int_equal(try_context(), 0);
	}
}

static void
an_open_or_newer_key_is_refused_and_kept(UNUSED void **unused)
{
	struct file newer = { "Osabox authority, version 12\n" };

	assert_int_equal(tls_make_authority(state), 0);
	assert_int_equal(chmod(KEY, 0640), 0);
	assert_int_equal(tls_make_authority(state), -EPERM);
	assert_int_equal(try_context(), -EPERM);
	assert_said("chmod 600");
	assert_int_equal(chmod(KEY, 0600), 0);
	store(KEY, newer.text);
	assert_int_equal(tls_make_authority(state), -EPROTONOSUPPORT);
	assert_true(holds(KEY, newer));
}

static struct file
fixture(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/authority/version-1/%s", getenv("OSABOX_FIXTURES"), name);
	return load(path);
}

static void
version_1_still_opens(UNUSED void **unused)
{
	struct file key = fixture("key.pem"), certificate = fixture("certificate.pem");

	assert_int_equal(mkdir("authority", 0700), 0);
	store(KEY, key.text);
	store(AUTHORITY_CERTIFICATE, certificate.text);
	assert_int_equal(tls_make_authority(state), 0);
	assert_true(holds(KEY, key));
	assert_int_equal(try_context(), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_scratch, remove_scratch)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(it_is_made_once_with_a_private_key),
		TEST(makers_at_once_agree),
		TEST(strict_clients_accept_its_leaves),
		TEST(renewal_keeps_running_sandboxes_trusting),
		TEST(damage_is_named_and_mended),
		TEST(an_open_or_newer_key_is_refused_and_kept),
		TEST(version_1_still_opens),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
