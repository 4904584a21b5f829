#include "cli/selftest/level.h"

#include <stdio.h>
#include <sys/stat.h>

static const char *const git_paths[] = { ".git/hooks", ".git/config" };

static bool
lacks_protection(const struct scene *scene, const char *path)
{
	return scene->trial->protects && scene->level->rung > 0 &&
	       !strings_contain(&scene->level->protect, path);
}

static bool
is_built_in(const struct policy *policy)
{
	return policy->path[0] != '/';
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
	    policy_find_row(policy, "*", "*")->grants.count || scene->archive)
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

int
level_policy(struct scene *scene, const char **path)
{
	const char *derived = scene_expand(scene, "{scene}/policy.ini");
	FILE *file;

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
	if (scene->archive)
		fputs("[grant " LEVEL_ARCHIVE_GRANT "]\n", file);
	write_text(file, "archive", scene->archive);
	if (fclose(file) != 0)
		return error_set(-errno, "cannot write %s: %m.", derived);
	*path = derived;
	return 0;
}
