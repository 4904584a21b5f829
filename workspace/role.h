/* What the rules make of each name on the way down a work directory. */
#pragma once

#include "workspace/pattern.h"
#include "workspace/record.h"
#include "workspace/tree.h"

struct roles {
	struct arena arena;
	const struct rules *rules;
	const char *workdir;
	struct patterns skip, hold;
};

enum git_part {
	GIT_PART_NONE,
	GIT_PART_TOP, /* a git directory */
	GIT_PART_HOOKS,
	GIT_PART_INFO,
};

/* What is known of one name. If it is a directory, the names in it are judged from this. */
struct verdict {
	enum file_role role;
	bool skipped;
	pattern_place skip, hold; /* the rest is private */
	unsigned git;             /* a bit for each git_part that it is */
};

/* `links` are more patterns to hold. Free roles->arena afterwards. */
struct verdict roles_begin(struct roles *roles, const struct rules *rules, const char *workdir,
			   const struct strings *links);

/* Call it with `tree` in the directory, before any name in it is judged. */
void roles_enter(const struct roles *roles, struct tree *tree, const char *name,
		 struct verdict *directory);

struct verdict roles_judge(struct roles *roles, const struct tree *tree,
			   const struct verdict *directory, const char *name, mode_t type);
