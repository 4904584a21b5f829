#include "base/pages.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

#define STACK_BYTES (96 << 10)
#define HEAP_ROOM_BYTES (64 << 10)
#define HEAP_BYTES_MAX (512 << 10)

/* The linker's. NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern char __executable_start[], __data_start[], end[];

static struct {
	void *start;
	size_t size;
} abandoned;

/* It is only advice, so a range that is not all there does no harm. */
static void
advise(char *from, const char *to, int advice)
{
	from -= (uintptr_t)from % (uintptr_t)getpagesize();
	madvise(from, to - from, advice);
}

void
pages_warm(void)
{
	char *volatile room = malloc(HEAP_ROOM_BYTES);
	char *stack = __builtin_frame_address(0), *heap_end = sbrk(0);
	struct mallinfo2 heap = mallinfo2();

	advise(__executable_start, __data_start, MADV_POPULATE_READ);
	advise(__data_start, end, MADV_POPULATE_WRITE);
	advise(stack - STACK_BYTES, stack, MADV_POPULATE_WRITE);
	if (heap.arena <= HEAP_BYTES_MAX)
		advise(heap_end - heap.arena, heap_end - heap.keepcost, MADV_POPULATE_WRITE);
	free(room);
}

void
pages_abandon(void *start, size_t size)
{
	abandoned.start = start;
	abandoned.size = size;
}

void
pages_shed(void)
{
	/* The page below our frame is for the calls that we make. */
	char *unused = (char *)__builtin_frame_address(0) - getpagesize();

	if (abandoned.start)
		munmap(TAKE(abandoned.start), abandoned.size);
	malloc_trim(0);
	unused -= (uintptr_t)unused % (uintptr_t)getpagesize();
	advise(unused - STACK_BYTES, unused, MADV_DONTNEED);
}

void
pages_shed_if_many(void)
{
	if (mallinfo2().arena > HEAP_BYTES_MAX)
		pages_shed();
}
