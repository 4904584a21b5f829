#include <dlfcn.h>

#include "cgroup/internal.h"

bool
cgroup_load_library(const char *const *files, const struct cgroup_symbol *symbols)
{
	void *library = NULL;

	for (; *files && !library; files++)
		library = dlopen(*files, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return false;
	for (; symbols->name; symbols++) {
		void *address = dlsym(library, symbols->name);

		if (!address)
			return false;
		memcpy(symbols->pointer, (const void *)&address, sizeof(address));
	}
	return true;
}
