/* base/arena.h and base/buffer.h */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdalign.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/fd.h"

static void
arena_memory_is_zeroed_and_aligned(void **state UNUSED)
{
	static const char zeroes[10000];
	AUTO_ARENA struct arena arena = { 0 };

	for (size_t size = 1; size < sizeof(zeroes); size = size * 2 + 1) {
		char *memory = arena_alloc(&arena, size);

		assert_int_equal((uintptr_t)memory % alignof(max_align_t), 0);
		assert_memory_equal(memory, zeroes, size);
		memset(memory, 0xff, size);
	}
	assert_string_equal(arena_copy_bytes(&arena, "abc", 2), "ab");
	assert_string_equal(arena_copy_bytes(&arena, NULL, 0), "");
}

static void
a_growing_list_keeps_its_items_and_its_end(void **state UNUSED)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings list = { 0 };

	assert_string_equal(strings_join(&arena, &list, ", "), "");
	for (int i = 0; i < 1000; i++) {
		strings_add(&arena, &list, arena_printf(&arena, "%d", i));
		assert_null(list.items[list.count]);
	}
	for (int i = 0; i < 1000; i++)
		assert_string_equal(list.items[i], arena_printf(&arena, "%d", i));
	assert_true(strings_contain(&list, "999"));
	assert_false(strings_contain(&list, "1000"));
	list.count = 3;
	assert_string_equal(strings_join(&arena, &list, ", "), "0, 1, 2");
}

static void
a_buffer_refuses_what_does_not_fit(void **state UNUSED)
{
	AUTO_BUFFER struct buffer buffer = { .limit = 5 };
	char taken[8] = "";

	assert_string_equal(buffer_bytes(&buffer), "");
	assert_int_equal(buffer_add(&buffer, "abc", 3), 0);
	assert_int_equal(buffer_add(&buffer, "def", 3), -EMSGSIZE);
	assert_int_equal(buffer_printf(&buffer, "%d", 123), -EMSGSIZE);
	assert_int_equal(buffer_printf(&buffer, "%d", 12), 0);
	assert_int_equal(buffer_take(&buffer, taken, 6), -ENODATA);
	assert_string_equal(buffer_bytes(&buffer), "abc12");
	buffer_drop(&buffer, SIZE_MAX);
	assert_int_equal(buffer_room(&buffer), 5);
}

static void
a_buffer_is_a_queue(void **state UNUSED)
{
	AUTO_BUFFER struct buffer buffer = { .limit = 100 };
	uint8_t next_in = 0, next_out = 0, byte;

	for (size_t round = 0; round < 500; round++) {
		for (size_t i = 0; i < round % 37 && buffer_add(&buffer, &next_in, 1) == 0; i++)
			next_in++;
		for (size_t i = 0; i < round % 31 && buffer_take(&buffer, &byte, 1) == 0; i++)
			assert_int_equal(byte, next_out++);
		assert_int_equal(buffer_length(&buffer), (uint8_t)(next_in - next_out));
		assert_int_equal(buffer_bytes(&buffer)[buffer_length(&buffer)], '\0');
	}
}

static void
a_buffer_reads_up_to_its_limit(void **state UNUSED)
{
	AUTO_BUFFER struct buffer out = { .limit = 10000 }, exact = out, small = { .limit = 9999 };
	AUTO_CLOSE int fd = memfd_create("test", MFD_CLOEXEC);

	assert_int_equal(buffer_printf(&out, "%10000s", "end"), 0);
	assert_int_equal(buffer_write(&out, fd), 10000);
	assert_int_equal(buffer_length(&out), 0);
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(buffer_read_all(&exact, fd), 0);
	assert_string_equal(buffer_bytes(&exact) + 9997, "end");
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(buffer_read_all(&small, fd), -EMSGSIZE);
	assert_int_equal(buffer_read(&out, -1), -EBADF);
}

static void
bulk_keeps_its_bytes_while_it_grows_and_gives_pages_back(void **state UNUSED)
{
	AUTO_BUFFER struct buffer from = { .limit = 64 << 20, .bulk = true }, to = from;
	uint64_t next_in = 0, next_out = 0, number;

	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 500000; i++, next_in++)
			assert_int_equal(buffer_add(&from, &next_in, sizeof(next_in)), 0);
		assert_int_equal(buffer_move(&to, &from, buffer_length(&from) - 100001), 0);
		for (int i = 0; i < 300000; i++, next_out++) {
			assert_int_equal(buffer_take(&to, &number, sizeof(number)), 0);
			assert_int_equal(number, next_out);
		}
	}
	assert_int_equal(buffer_move(&to, &from, 100002), -ENODATA);
	assert_int_equal(buffer_move(&(struct buffer){ .limit = 1 }, &from, 2), -EMSGSIZE);
	assert_int_equal(buffer_length(&from), 100001);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arena_memory_is_zeroed_and_aligned),
		cmocka_unit_test(a_growing_list_keeps_its_items_and_its_end),
		cmocka_unit_test(a_buffer_refuses_what_does_not_fit),
		cmocka_unit_test(a_buffer_is_a_queue),
		cmocka_unit_test(bulk_keeps_its_bytes_while_it_grows_and_gives_pages_back),
		cmocka_unit_test(a_buffer_reads_up_to_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
