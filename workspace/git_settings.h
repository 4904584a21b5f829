/* Which of git's settings a command may change: those that can make git run no program. */
#pragma once

#include "base/buffer.h"
#include "workspace/git_config.h"

enum git_verdict {
	GIT_KEEP_NEW, /* only harmless settings differ */
	GIT_KEEP_OLD, /* no harmless setting differs, or the new text is not one that git reads */
	GIT_KEEP_MIXED,
};

struct git_version {
	const char *text;
	bool is_outward; /* its core.worktree is not harmless */
};

/* For GIT_KEEP_MIXED, `mixed` gets the new harmless settings and the old others. */
enum git_verdict git_settings_judge(struct git_version old, struct git_version new,
				    struct buffer *mixed);
