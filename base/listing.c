#include "base/listing.h"

#include <errno.h>

#include "base/fd.h"

DIR *
listing_open(int directory, const char *name)
{
	int fd = fd_open(directory, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing)
		fd_close(&fd);
	return listing;
}

void
listing_close(DIR **listing)
{
	if (*listing)
		closedir(TAKE(*listing));
}

int
listing_names(struct arena *arena, int directory, struct strings *names)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandirat(directory, ".", &entries, NULL, alphasort);

	if (count < 0)
		return -errno;
	for (int i = 0; i < count; i++) {
		if (!same(entries[i]->d_name, ".") && !same(entries[i]->d_name, ".."))
			strings_add(arena, names, entries[i]->d_name);
		free(entries[i]);
	}
	return 0;
}
