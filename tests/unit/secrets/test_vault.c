/* secrets/vault.h, on a copy of the stored fixture. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "secrets/vault.h"

static char home[] = "/tmp/osabox-vault-XXXXXX";

static void
read_fixture(const char *name, struct buffer *bytes)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = arena_printf(&arena, "%s/vault/%s", getenv("OSABOX_FIXTURES"), name);
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDONLY, 0, 0);

	bytes->limit = 1000;
	assert_int_equal(buffer_read_all(bytes, fd), 0);
}

static void
install_fixture(const char *fixture, enum place place, const char *name)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	AUTO_CLOSE int directory = place_open(place);
	AUTO_CLOSE int fd = fd_open(directory, name, O_WRONLY | O_CREAT, 0600, 0);

	read_fixture(fixture, &bytes);
	assert_int_equal(fd_write_all(fd, buffer_bytes(&bytes), buffer_length(&bytes)), 0);
}

static int
make_home(void **state UNUSED)
{
	assert_non_null(mkdtemp(home));
	setenv("XDG_CONFIG_HOME", home, 1);
	setenv("XDG_DATA_HOME", home, 1);
	unsetenv("CREDENTIALS_DIRECTORY");
	install_fixture("version-1", PLACE_DATA, "vault");
	install_fixture("version-1.key", PLACE_CONFIG, "vault.key");
	return 0;
}

static int
remove_home(void **state UNUSED)
{
	static const char *const names[] = { "osabox/vault", "osabox/vault.key", "osabox", "" };
	AUTO_ARENA struct arena arena = { 0 };

	FOR_EACH(name, names)
		TRY(remove(arena_printf(&arena, "%s/%s", home, *name)));
	return 0;
}

static void
version_1_gives_the_values_asked_for(void **state UNUSED)
{
	struct strings names = { (char *[]){ "search", "GitHub", "search", NULL }, 3 };
	struct buffer values[3] = { 0 };

	signal(SIGCHLD, SIG_IGN);
	assert_int_equal(vault_fetch(VAULT_USER, &names, values), 0);
	signal(SIGCHLD, SIG_DFL);
	assert_string_equal(buffer_bytes(&values[0]), "made up \"search\" key");
	assert_string_equal(buffer_bytes(&values[1]), "made-up-github-key");
	assert_string_equal(buffer_bytes(&values[2]), buffer_bytes(&values[0]));
	FOR_EACH(value, values)
		buffer_free(value);
}

static void
a_missing_secret_names_the_command_that_sets_it(void **state UNUSED)
{
	struct strings names = { (char *[]){ "github", "absent", NULL }, 2 };
	struct buffer values[2] = { 0 };

	assert_int_equal(vault_fetch(VAULT_USER, &names, values), -ENOENT);
	assert_non_null(strstr(error_text(), "`osaboxctl secret set absent`"));
	assert_int_equal(buffer_length(&values[0]), 0);
}

static void
every_changed_bit_and_every_cut_is_noticed(void **state UNUSED)
{
	AUTO_BUFFER struct buffer sealed = { 0 };
	AUTO_BUFFER struct buffer text = { 0 };
	AUTO_BUFFER struct buffer plain = { .limit = 1000 };
	struct seal_keys keys;

	read_fixture("version-1", &sealed);
	read_fixture("version-1.key", &text);
	assert_int_equal(seal_keys_read(&text, &keys), 0);
	for (size_t bit = 0; bit < 8 * buffer_length(&sealed); bit++) {
		AUTO_BUFFER struct buffer cut = { .limit = bit / 8 };

		buffer_add(&cut, buffer_bytes(&sealed), cut.limit);
		assert_true(seal_open(&keys.items[0], &cut, &plain) < 0);
		sealed.memory[bit / 8] ^= 1 << bit % 8;
		assert_true(seal_open(&keys.items[0], &sealed, &plain) < 0);
		sealed.memory[bit / 8] ^= 1 << bit % 8;
	}
	assert_int_equal(buffer_length(&plain), 0);
	assert_int_equal(seal_open(&keys.items[0], &sealed, &plain), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_gives_the_values_asked_for),
		cmocka_unit_test(a_missing_secret_names_the_command_that_sets_it),
		cmocka_unit_test(every_changed_bit_and_every_cut_is_noticed),
	};

	return cmocka_run_group_tests(tests, make_home, remove_home);
}
