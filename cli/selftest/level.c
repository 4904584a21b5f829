#include "cli/selftest/level.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "images/store.h"
#include "netproxy/client/protocol.h"

static const char *const git_paths[] = { ".git/hooks", ".git/config" };

static bool
lacks_protection(const struct scene *scene, const char *path)
{
	return scene->protects && scene->level->rung > 0 &&
	       !strings_contain(&scene->level->protect, path);
}

static bool
is_built_in(const struct policy *policy)
{
	return policy->path[0] != '/';
}

bool
level_has_grant(const struct scene *scene)
{
	return scene->archive || (scene->egress && scene_has_walls(scene));
}

static bool
serves_as_it_is(const struct scene *scene)
{
	const struct policy *policy = scene->stage->policy;
	struct stat file;

	FOR_EACH(path, git_paths)
		if (lacks_protection(scene, *path))
			return false;
	/* These can name paths under "~", which in a scene is another directory. */
	if (scene->level->workdirs.count || scene->level->seccomp ||
	    policy_find_row(policy, "*", "*")->grants.count || level_has_grant(scene))
		return false;
	/* A pipe cannot be read twice. */
	return is_built_in(policy) || (stat(policy->path, &file) == 0 && S_ISREG(file.st_mode) &&
				       !starts_with(policy->path, "/dev/"));
}

static void
write_text(FILE *file, const char *key, const char *text)
{
	char quote = text && strchr(text, '"') ? '\'' : '"';

	if (text)
		fprintf(file, "%s = %c%s%c\n", key, quote, text, quote);
}

static void
write_list(FILE *file, const char *key, const struct strings *list)
{
	FOR_EACH_IN(item, *list)
		write_text(file, key, *item);
}

/* Every key of a level but `workdirs`. */
static void
write_level(FILE *file, const struct policy_level *level)
{
	fprintf(file, "[level %s]\nrung = %u\nengine = %s\n", level->name, level->rung,
		plan_engine_names[level->engine]);
	write_text(file, "image", level->image);
	write_text(file, "seccomp", level->seccomp);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		fprintf(file, "%s = %s\n", limit_kinds[limit].key,
			limit_text(limit, level->limits[limit]).text);
	fprintf(file, "require_cgroup = %s\n", level->require_cgroup ? "yes" : "no");
	write_list(file, "keep_env", &level->keep_env);
	write_list(file, "env", &level->env);
	write_list(file, "protect", &level->protect);
}

/* The unlisted name is pinned too: a proxy that let it through would be seen to, and ask no DNS. */
static void
write_grant(FILE *file, struct scene *scene)
{
	fputs("[grant " LEVEL_GRANT "]\n", file);
	write_text(file, "archive", scene->archive);
	if (!scene->egress)
		return;
	fprintf(file, "allow = " ORIGIN_LISTED "\n%s\n", scene->egress);
	fprintf(file, "resolve = " ORIGIN_LISTED "=127.0.0.1:%s\n", scene->origin_port);
	fprintf(file, "resolve = " ORIGIN_UNLISTED "=127.0.0.1:%s\n", scene->origin_port);
	write_text(file, "ca_file",
		   scene_expand(scene, "{scene}/" SCENE_ORIGIN "/" DOOR_AUTHORITY));
	if (scene->key[0])
		fputs("secrets = " LEVEL_SECRET "\n[secret " LEVEL_SECRET "]\n"
		      "env = " PROBE_KEY_VARIABLE "\nhosts = " ORIGIN_LISTED "\n",
		      file);
}

/* A scene has a home of its own. Of the user's, it shares the images and not the vault. */
static int
share_images(struct scene *scene)
{
	const char *store = image_store(&scene->arena);
	const char *data =
		place_default_path(&scene->arena, PLACE_DATA, scene_expand(scene, "{scene}/home"));
	AUTO_CLOSE int fd = path_make_directory(data, 0700);

	if (fd < 0 || (store && symlinkat(store, fd, "images") < 0 && errno != EEXIST))
		return error_set(fd < 0 ? fd : -errno, "cannot write in %s: %m.", data);
	return 0;
}

int
level_policy(struct scene *scene, const char **path)
{
	const char *derived = scene_expand(scene, "{scene}/policy.ini");
	FILE *file;

	if (scene->level->image)
		TRY(share_images(scene));
	if (serves_as_it_is(scene)) {
		*path = is_built_in(scene->stage->policy) ? NULL : scene->stage->policy->path;
		return 0;
	}
	file = fopen(derived, "we");
	if (!file)
		return error_set(-errno, "cannot write %s: %m.", derived);
	fprintf(file, "[trust]\n*/* = %s\n", scene->level->name);
	write_level(file, scene->level);
	FOR_EACH(protected, git_paths)
		if (lacks_protection(scene, *protected))
			write_text(file, "protect", *protected);
	if (level_has_grant(scene))
		write_grant(file, scene);
	if (fclose(file) != 0)
		return error_set(-errno, "cannot write %s: %m.", derived);
	*path = derived;
	return 0;
}
