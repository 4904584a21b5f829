#include "netproxy/tls/authority.h"

#include <mbedtls/pem.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "netproxy/tls/certificate.h"
#include "netproxy/tls/files.h"
#include "netproxy/tls/tls.h"

#define DIRECTORY "authority"
#define DRAFT DIRECTORY "/draft"
#define HEADING "Osabox authority, version "
#define VERSION "1\n"
#define FILE_MAX 4096
#define LIFETIME (3650 * CERTIFICATE_DAY)
#define RENEW_BEFORE (365 * CERTIFICATE_DAY)

_Static_assert(AUTHORITY_CHECK_HOLDS_S < RENEW_BEFORE, "the next check comes before it expires");

#define AUTO_KEY __attribute__((cleanup(mbedtls_pk_free)))
#define AUTO_CERTIFICATE __attribute__((cleanup(mbedtls_x509_crt_free)))

static int
read_file(int state, const char *path, mode_t forbidden, struct buffer *text)
{
	AUTO_CLOSE int fd = fd_open(state, path, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
	struct stat status;
	int code = fd < 0 ? fd : buffer_read_all(text, fd);

	if (code < 0)
		return error_set(code, "cannot read %s in the state directory: %m", path);
	if (fstat(fd, &status) < 0 || (status.st_mode & forbidden))
		return error_set(-EPERM,
				 "others can use %s in the state directory. Run `chmod 600` on it, "
				 "or remove it to get a new one.",
				 path);
	return 0;
}

static int
damaged(const char *path)
{
	return error_set(-EBADMSG,
			 "%s in the state directory is damaged. Remove the folder " DIRECTORY
			 " to get a new one.",
			 path);
}

static int
read_key(int state, mbedtls_pk_context *key)
{
	AUTO_BUFFER struct buffer file = { .limit = FILE_MAX };
	const char *text;

	TRY(read_file(state, AUTHORITY_KEY, S_IRWXG | S_IRWXO, &file));
	text = buffer_bytes(&file);
	if (!starts_with(text, HEADING))
		return damaged(AUTHORITY_KEY);
	if (!starts_with(text, HEADING VERSION))
		return error_set(-EPROTONOSUPPORT, AUTHORITY_KEY
				 " in the state directory is from a newer Osabox. Upgrade, or "
				 "remove the folder " DIRECTORY " to get a new one.");
	return library_parse_key(key, text) == 0 ? 0 : damaged(AUTHORITY_KEY);
}

static bool
same_public_key(mbedtls_pk_context *a, mbedtls_pk_context *b)
{
	unsigned char first[128] = { 0 }, second[128] = { 0 };

	return mbedtls_pk_write_pubkey_der(a, first, sizeof(first)) > 0 &&
	       mbedtls_pk_write_pubkey_der(b, second, sizeof(second)) > 0 &&
	       memcmp(first, second, sizeof(first)) == 0;
}

static time_t
to_seconds(const mbedtls_x509_time *when)
{
	return timegm(&(struct tm){ .tm_year = when->year - 1900,
				    .tm_mon = when->mon - 1,
				    .tm_mday = when->day,
				    .tm_hour = when->hour,
				    .tm_min = when->min,
				    .tm_sec = when->sec });
}

/* Whether the certificate is the key's, and holds from now until `margin` from now. */
static int
check_certificate(int state, mbedtls_pk_context *key, time_t margin)
{
	AUTO_BUFFER struct buffer file = { .limit = FILE_MAX };
	AUTO_CERTIFICATE mbedtls_x509_crt parsed;
	time_t now = time(NULL);

	mbedtls_x509_crt_init(&parsed);
	TRY(read_file(state, AUTHORITY_CERTIFICATE, 0, &file));
	if (mbedtls_x509_crt_parse(&parsed, (const unsigned char *)buffer_bytes(&file),
				   buffer_length(&file) + 1) != 0 ||
	    !same_public_key(&parsed.pk, key))
		return damaged(AUTHORITY_CERTIFICATE);
	if (to_seconds(&parsed.valid_from) > now || to_seconds(&parsed.valid_to) < now + margin)
		return error_set(-EKEYEXPIRED, AUTHORITY_CERTIFICATE
				 " in the state directory is out of date. Check the "
				 "clock, and remove the file to get a new one.");
	return 0;
}

int
authority_load(int state, mbedtls_pk_context *key)
{
	TRY(read_key(state, key));
	return check_certificate(state, key, 0);
}

int
tls_check_authority(int state)
{
	AUTO_KEY mbedtls_pk_context key;

	mbedtls_pk_init(&key);
	TRY(library_start());
	return authority_load(state, &key);
}

static int
write_draft(int state, mode_t mode, const char *text)
{
	AUTO_CLOSE int fd =
		fd_open(state, DRAFT, O_WRONLY | O_CREAT | O_EXCL, 0600, RESOLVE_NO_SYMLINKS);

	TRY(fd);
	TRY(fd_write_all(fd, text, strlen(text)));
	return fchmod(fd, mode) < 0 || fsync(fd) < 0 ? -errno : 0;
}

/* Under the lock, so one name serves for every draft. */
static int
replace_file(int state, const char *path, mode_t mode, const char *text)
{
	int code;

	unlinkat(state, DRAFT, 0);
	code = write_draft(state, mode, text);
	if (code == 0 && renameat(state, DRAFT, state, path) < 0)
		code = -errno;
	if (code == 0)
		return 0;
	unlinkat(state, DRAFT, 0);
	return error_set(code, "cannot write %s in the state directory: %m", path);
}

static int
make_key(int state, mbedtls_pk_context *key)
{
	char text[FILE_MAX] = HEADING VERSION;
	size_t used = strlen(text);
	int code;

	mbedtls_pk_free(key);
	TRY(library_check(library_make_key(key), "cannot make a key"));
	code = mbedtls_pk_write_key_pem(key, (unsigned char *)text + used, sizeof(text) - used);
	code = library_check(code, "cannot encode a key");
	if (code == 0)
		code = replace_file(state, AUTHORITY_KEY, 0600, text);
	explicit_bzero(text, sizeof(text));
	return code;
}

static int
make_certificate(int state, mbedtls_pk_context *key)
{
	struct certificate_request request = { key, key, NULL, time(NULL) + LIFETIME };
	struct certificate certificate;
	unsigned char text[FILE_MAX];
	size_t length;

	TRY(certificate_issue(&request, &certificate));
	TRY(library_check(mbedtls_pem_write_buffer("-----BEGIN CERTIFICATE-----\n",
						   "-----END CERTIFICATE-----\n", certificate.der,
						   certificate.length, text, sizeof(text), &length),
			  "cannot encode a certificate"));
	return replace_file(state, AUTHORITY_CERTIFICATE, 0644, (const char *)text);
}

/* The lock lasts as long as the descriptor. */
static int
lock_directory(int state)
{
	AUTO_CLOSE int fd = fd_private_directory(state, DIRECTORY);

	TRY(fd);
	while (flock(fd, LOCK_EX) < 0)
		if (errno != EINTR)
			return -errno;
	return fd_take(&fd);
}

/* If this fails, the next run only checks again. */
static void
note_check(int state)
{
	AUTO_CLOSE int fd = fd_open(state, AUTHORITY_CHECKED, O_WRONLY | O_CREAT | O_NONBLOCK, 0600,
				    RESOLVE_NO_SYMLINKS);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (fd >= 0)
		futimens(fd, (struct timespec[]){ now, now });
}

int
tls_make_authority(int state)
{
	AUTO_CLOSE int lock = lock_directory(state);
	AUTO_KEY mbedtls_pk_context key;
	int code;

	mbedtls_pk_init(&key);
	if (lock < 0)
		return error_set(lock, "cannot open " DIRECTORY " in the state directory: %m");
	TRY(library_start());
	code = read_key(state, &key);
	if (code == -ENOENT || code == -EBADMSG)
		code = make_key(state, &key);
	TRY(code);
	if (check_certificate(state, &key, RENEW_BEFORE) < 0)
		TRY(make_certificate(state, &key));
	note_check(state);
	return 0;
}
