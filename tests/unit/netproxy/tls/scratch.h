/* A state directory of one test's own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

#define KEY "authority/key.pem"

static char scratch[64];
static int state;

/* Also makes it the current directory. */
static int
make_scratch(UNUSED void **unused)
{
	snprintf(scratch, sizeof(scratch), "/tmp/osabox-test-XXXXXX");
	if (!mkdtemp(scratch) || chdir(scratch) < 0)
		return -1;
	state = open(".", O_PATH | O_CLOEXEC);
	return state < 0 ? -1 : 0;
}

static int
remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
	     UNUSED struct FTW *place)
{
	return remove(path);
}

static int
remove_scratch(UNUSED void **unused)
{
	close(state);
	return nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void
assert_said(const char *words)
{
	if (!strstr(error_text(), words))
		fail_msg("\"%s\" is not in: %s", words, error_text());
}
