#include "launcher/watch/inodes.h"

#include "base/error.h"

#define SMALLEST_SIZE 256
#define GOLDEN_RATIO 0x9e3779b97f4a7c15U /* spreads numbers that come in runs */

static struct inode *
find_slot(const struct inodes *inodes, uint64_t number, uint32_t device)
{
	for (size_t at = ((number + device) * GOLDEN_RATIO) >> 32;; at++) {
		struct inode *slot = &inodes->slots[at & (inodes->size - 1)];

		if (slot->walk == 0 || (slot->number == number && slot->device == device))
			return slot;
	}
}

static bool
worth_keeping(const struct inode *inode, uint32_t walk)
{
	return inode->walk > 0 && (inode->old || inode->walk + 1U >= walk);
}

static void
make_room(struct inodes *inodes, uint32_t walk)
{
	struct inodes next = { .size = SMALLEST_SIZE };

	for (size_t i = 0; i < inodes->size; i++)
		next.count += worth_keeping(&inodes->slots[i], walk);
	while (next.size < 2 * next.count)
		next.size *= 2;
	next.slots = must(calloc(next.size, sizeof(*next.slots)));
	for (size_t i = 0; i < inodes->size; i++) {
		const struct inode *inode = &inodes->slots[i];

		if (worth_keeping(inode, walk))
			*find_slot(&next, inode->number, inode->device) = *inode;
	}
	free(inodes->slots);
	*inodes = next;
}

struct inode *
inodes_get(struct inodes *inodes, const struct statx *file, uint32_t walk)
{
	uint32_t device = file->stx_dev_major << 20 | file->stx_dev_minor;
	struct inode *slot;

	if (inodes->count >= inodes->size / 4 * 3)
		make_room(inodes, walk);
	slot = find_slot(inodes, file->stx_ino, device);
	if (slot->walk == 0) {
		*slot = (struct inode){ .number = file->stx_ino, .device = device };
		inodes->count++;
	}
	return slot;
}

void
inodes_free(struct inodes *inodes)
{
	free(inodes->slots);
	*inodes = (struct inodes){ 0 };
}
