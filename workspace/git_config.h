/* Git's configuration files, as git-config(1) describes them. */
#pragma once

#include "base/arena.h"

#define GIT_CONFIG_BYTES_MAX (1 << 20)

/* `section` and `key` are in lower case. `subsection` is "" where there is none. */
struct git_setting {
	const char *section, *subsection, *key, *value;
};

struct git_settings {
	struct git_setting *items;
	size_t count;
};

/* Adds the settings in `text`. Stops with -EINVAL, and no message, where git too would stop. */
int git_config_parse(struct arena *arena, const char *text, struct git_settings *settings);

/* Reads a regular file of at most GIT_CONFIG_BYTES_MAX, or gives -EMSGSIZE. No message. */
int git_config_read(struct arena *arena, const char *path, char **text);

/* The path that `value` stands for in the configuration file `file`. */
const char *git_config_path(struct arena *arena, const char *file, const char *value);

static inline bool
git_setting_is(const struct git_setting *setting, const char *section, const char *key)
{
	return same(setting->section, section) && same(setting->key, key);
}
