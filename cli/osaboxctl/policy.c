/* osaboxctl policy init | check | show */
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "policy/first.h"
#include "policy/format.h"
#include "policy/levels.h"

static int
show_rows(struct arena *arena, const struct policy *policy)
{
	static const char *const headings[] = { "agent/trust", "level", "rung", "grants" };
	struct table table = { .arena = arena };

	FOR_EACH(heading, headings)
		table_add_heading(&table, *heading);
	FOR_EACH_IN(row, policy->rows) {
		const struct policy_level *level;

		TRY(policy_find_level(policy, row->level, &level));
		table_add(&table, arena_printf(arena, "%s/%s", row->agent, row->trust));
		table_add(&table, level->name);
		table_add(&table, units_count(level->rung).text);
		table_add(&table, strings_join(arena, &row->grants, ", "));
	}
	putchar('\n');
	table_print(&table);
	return 0;
}

/* Whether a caller can have `row` as its own, and `other` for this source. */
static bool
go_together(const struct policy *policy, const struct policy_row *row,
	    const struct policy_row *other, const char *source)
{
	const char *agent = same(row->agent, "*") ? other->agent : row->agent;

	if (row == other || !(same(other->trust, "*") || same(other->trust, source)) ||
	    !(same(other->agent, "*") || same(other->agent, agent)))
		return false;
	return policy_find_row(policy, agent, source) == other &&
	       policy_find_row(policy, agent, row->trust) == row;
}

static int
add_narrowing(struct table *table, const struct policy *policy, const char *source,
	      const struct policy_row *row, const struct policy_row *other)
{
	struct arena *arena = table->arena;
	const struct policy_level *level;
	struct policy_level combined;
	struct strings taken = { 0 };
	int status;

	TRY(policy_find_level(policy, row->level, &level));
	status = levels_combine_row(arena, policy, level, other, &combined);
	FOR_EACH_IN(grant, row->grants)
		if (!strings_contain(&other->grants, *grant))
			strings_add(arena, &taken, *grant);
	table_add(table, arena_printf(arena, "%s/%s", row->agent, row->trust));
	table_add(table, source);
	table_add(table, arena_printf(arena, "%s/%s", other->agent, other->trust));
	table_add(table, status < 0 ? "(refused)" : combined.name);
	table_add(table, strings_join(arena, &taken, ", "));
	if (status < 0)
		return error_set(status, "%s:%u: [source %s] cannot narrow the row %s/%s: %s",
				 policy->path, row->line, source, row->agent, row->trust,
				 error_text());
	return 0;
}

/* What each source does to each row. Fails if one cannot be obeyed, and fills the table anyway. */
static int
list_narrowings(struct table *table, const struct policy *policy)
{
	static const char *const headings[] = { "agent/trust", "after source", "also row", "level",
						"loses" };
	int status = 0;

	FOR_EACH(heading, headings)
		table_add_heading(table, *heading);
	FOR_EACH_IN(row, policy->rows)
		FOR_EACH_IN(source, policy->sources)
			FOR_EACH_IN(other, policy->rows)
				if (go_together(policy, row, other, source->name) &&
				    add_narrowing(table, policy, source->name, row, other) < 0)
					status = -EINVAL;
	return status;
}

static void
show_narrowings(struct arena *arena, const struct policy *policy)
{
	struct table table = { .arena = arena };

	(void)list_narrowings(&table, policy);
	if (table.cells.count == table.columns)
		return;
	putchar('\n');
	table_print(&table);
}

static void
show_levels(struct arena *arena, const struct policy *policy)
{
	struct table table = { .arena = arena };

	table_add_heading(&table, "level");
	table_add_heading(&table, "rung");
	table_add_heading(&table, "engine");
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		table_add_heading(&table, limit_kinds[limit].key);
	table_add_heading(&table, "idle");
	FOR_EACH_IN(level, policy->levels) {
		table_add(&table, level->name);
		table_add(&table, units_count(level->rung).text);
		table_add(&table, plan_engine_names[level->engine]);
		for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
			bool applies = level->rung > 0 || limit == LIMIT_TIMEOUT;

			table_add(&table,
				  applies ? limit_text(limit, level->limits[limit]).text : "");
		}
		table_add(&table, limit_text(LIMIT_TIMEOUT, level->idle).text);
	}
	putchar('\n');
	table_print(&table);
}

#define KIND(kind) (1U << (kind))

/* The third table has a row for each key that is set, except those of the kinds in `hidden`. */
static void
add_section(struct table *table, enum section_type type, const char *name, const void *section,
	    unsigned hidden)
{
	const char *title = section_kinds[type].word;

	if (name)
		title = arena_printf(table->arena, "%s %s", title, name);
	FOR_EACH_IN(key, section_kinds[type]) {
		struct strings entries = format_key(table->arena, key, section);

		if (entries.count == 0 || hidden & KIND(key->kind) ||
		    (name && same(key->name, "extends") && same(entries.items[0], name)))
			continue;
		table_add(table, title);
		table_add(table, key->name);
		table_add(table, strings_join(table->arena, &entries, ", "));
	}
}

static void
add_level(struct table *table, const struct policy_level *level)
{
	add_section(table, SECTION_LEVEL, level->name, level,
		    KIND(KEY_RUNG) | KIND(KEY_ENGINE) | KIND(KEY_LIMIT));
	if (!level->snapshot && level->snapshot_size == POLICY_SNAPSHOT_SIZE)
		return;
	table_add(table, arena_printf(table->arena, "level %s", level->name));
	table_add(table, "snapshot_size");
	table_add(table, limit_text(LIMIT_WORK_SIZE, level->snapshot_size).text);
}

static void
show_keys(struct arena *arena, const struct policy *policy)
{
	struct table table = { .arena = arena };

	table_add_heading(&table, "section");
	table_add_heading(&table, "key");
	table_add_heading(&table, "value");
	FOR_EACH_IN(level, policy->levels)
		add_level(&table, level);
	FOR_EACH_IN(grant, policy->grants)
		add_section(&table, SECTION_GRANT, grant->name, grant,
			    grant->allow.count + grant->tunnel.count + grant->tcp.count > 0
				    ? 0
				    : KIND(KEY_BUDGET));
	FOR_EACH_IN(toolchain, policy->toolchains)
		add_section(&table, SECTION_TOOLCHAIN, toolchain->name, toolchain, 0);
	FOR_EACH_IN(secret, policy->secrets)
		add_section(&table, SECTION_SECRET, secret->name, secret, 0);
	FOR_EACH_IN(source, policy->sources)
		add_section(&table, SECTION_SOURCE, source->name, source, 0);
	add_section(&table, SECTION_PROXY, NULL, &policy->upstream, 0);
	add_section(&table, SECTION_HELPER, NULL, &policy->helper, 0);
	if (table.cells.count == table.columns)
		return;
	putchar('\n');
	table_print(&table);
}

/* Both lists start with the same sections: the policy's own, and the presets that it names. */
static int
show_other_presets(struct arena *arena, const struct policy *policy)
{
	struct strings names = { 0 };
	const struct policy *whole;

	TRY(policy_with_presets(policy, &whole));
	for (size_t i = policy->levels.count; i < whole->levels.count; i++)
		strings_add(arena, &names,
			    arena_printf(arena, "--level %s", whole->levels.items[i].name));
	for (size_t i = policy->grants.count; i < whole->grants.count; i++)
		strings_add(arena, &names,
			    arena_printf(arena, "--grant %s", whole->grants.items[i].name));
	if (names.count > 0)
		printf("\nother presets: %s\n", strings_join(arena, &names, ", "));
	return 0;
}

static int
show(const struct policy *policy)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_FREE char *path = text_escape(policy->path);

	printf("policy: %s\n", path);
	TRY(show_rows(&arena, policy));
	show_narrowings(&arena, policy);
	show_levels(&arena, policy);
	show_keys(&arena, policy);
	return show_other_presets(&arena, policy);
}

static bool
is_toolchain(const struct policy *whole, const char *path)
{
	FOR_EACH_IN(toolchain, whole->toolchains)
		FOR_EACH_IN(directory, toolchain->read)
			if (path_is_within(path, *directory))
				return true;
	return false;
}

static bool
has_private_data(const struct policy *whole, const struct policy_grant *grant)
{
	FOR_EACH_IN(path, grant->read)
		if (!is_toolchain(whole, *path))
			return true;
	return grant->archive.count + grant->write.count > 0;
}

/* The proxy decides where a request goes, and cannot know what its bytes give away. */
static int
warn_of_leak(const struct policy *policy, const struct policy_row *row)
{
	const char *data = NULL, *way_out = NULL;

	FOR_EACH_IN(name, row->grants) {
		const struct policy_grant *grant;

		TRY(policy_find_grant(policy, *name, &grant));
		if (!data && has_private_data(policy, grant))
			data = grant->name;
		if (!way_out && grant->allow.count + grant->tunnel.count + grant->tcp.count > 0)
			way_out = grant->name;
	}
	if (data && way_out)
		say("warning: %s:%u: the row %s/%s has both private data ([grant %s]) "
		    "and a way out ([grant %s]), so a hijacked agent "
		    "can send the data to an allowed host. Give the two to different agents.",
		    policy->path, row->line, row->agent, row->trust, data, way_out);
	return 0;
}

static int
check(const struct policy *policy)
{
	AUTO_FREE char *path = text_escape(policy->path);
	AUTO_ARENA struct arena arena = { 0 };
	const struct policy_literal *literal = policy->literals.items;
	const struct policy *whole;

	TRY(policy_with_presets(policy, &whole));
	TRY(list_narrowings(&(struct table){ .arena = &arena }, policy));
	FOR_EACH_IN(row, whole->rows)
		TRY(warn_of_leak(whole, row));
	if (literal)
		return error_set(
			-EINVAL,
			"%s:%u: env: %.200s is set exactly as written, because no shell "
			"expands its ~ or $. Write the value out in full. To put a program "
			"on PATH, name its directory in the `read` of a toolchain.",
			policy->path, literal->line, literal->entry);
	printf("%s: ok (rows: %zu, levels: %zu, grants: %zu, secrets: %zu)\n", path,
	       policy->rows.count, policy->levels.count, policy->grants.count,
	       policy->secrets.count);
	return 0;
}

static int
init(const char *path)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_FREE char *shown = NULL;
	const char *row;
	bool named = path;

	TRY(policy_write_first(&arena, &path, &row));
	shown = text_escape(path);
	printf("wrote %s, with the row coder/* = %s\n", shown, row);
	if (named)
		return 0;
	printf("try: osabox run --agent coder --trust host -- COMMAND\n");
	if (access(PLACE_SYSTEM_CONFIG "/policy.ini", F_OK) == 0)
		say("warning: for you it takes the place of " PLACE_SYSTEM_CONFIG "/policy.ini.");
	return 0;
}

static int
read_arguments(int argc, char **argv, struct global_options *options)
{
	static const struct option_row rows[] = {
		{ "--policy", "FILE", OPTION_TEXT, offsetof(struct global_options, policy),
		  "the trust map to read, or for init to write" },
	};
	static const struct option_table table =
		OPTION_TABLE("osaboxctl policy", "init | check | show", rows, POLICY_DEFAULT,
			     "osaboxctl policy init\n"
			     "osaboxctl policy check --policy draft.ini\n"
			     "osaboxctl policy show");
	int verb = options_parse(&table, argc, argv, NULL, options);

	TRY(verb);
	if (verb == argc ||
	    (!same(argv[verb], "init") && !same(argv[verb], "check") && !same(argv[verb], "show")))
		return error_set(-EINVAL, "write `osaboxctl policy init`, `osaboxctl policy check` "
					  "or `osaboxctl policy show`.");
	TRY(options_parse_all(&table, argc - verb, argv + verb, NULL, options));
	return verb;
}

int
policy_command(const struct global_options *global, int argc, char **argv)
{
	struct global_options options = *global;
	struct policy policy = { 0 };
	int verb = read_arguments(argc, argv, &options), code = verb;

	if (code >= 0 && same(argv[verb], "init"))
		code = init(options.policy);
	else if (code >= 0 && (code = policy_load(options.policy, &policy)) >= 0)
		code = same(argv[verb], "show") ? show(&policy) : check(&policy);
	policy_free(&policy);
	if (code >= 0)
		return EXIT_SUCCESS;
	return print_error(verb < 0 ? EXIT_USAGE : EXIT_FAILURE);
}
