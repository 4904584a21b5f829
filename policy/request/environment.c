/* The command's environment. In a sandbox it starts from nothing. */
#include <fnmatch.h>
#include <locale.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "plan/json.h"
#include "policy/request/decision.h"

#define DEFAULT_LOCALE "C.UTF-8"

/* How programs find the proxy, and the authority whose certificates it shows. */
static const char *const egress_variables[] = {
	"ALL_PROXY",      "FTP_PROXY",      "HTTP_PROXY",         "HTTPS_PROXY",
	"NO_PROXY",       "AWS_CA_BUNDLE",  "CARGO_HTTP_CAINFO",  "CURL_CA_BUNDLE",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT",           "NODE_EXTRA_CA_CERTS",
	"SSL_CERT_DIR",   "SSL_CERT_FILE",  "REQUESTS_CA_BUNDLE", "NPM_CONFIG_CAFILE",
};

static const char *const locale_variables[] = {
	"LANG",           "LC_ALL",      "LC_ADDRESS",  "LC_COLLATE",        "LC_CTYPE",
	"LC_MEASUREMENT", "LC_MESSAGES", "LC_MONETARY", "LC_IDENTIFICATION", "LC_NAME",
	"LC_NUMERIC",     "LC_PAPER",    "LC_TIME",     "LC_TELEPHONE",
};

struct variable {
	const char *name;
	const char *value; /* NULL if the entry has no "=" */
};

static struct variable
split(struct decision *decision, const char *entry)
{
	const char *equals = strchrnul(entry, '=');

	return (struct variable){ arena_copy_bytes(&decision->arena, entry, equals - entry),
				  *equals ? equals + 1 : NULL };
}

/* What Osabox keeps this name for, or NULL. */
static const char *
reserved_for(const struct policy *policy, const char *name)
{
	FOR_EACH(reserved, egress_variables)
		if (strcasecmp(*reserved, name) == 0)
			return "the proxy and its certificates";
	FOR_EACH_IN(secret, policy->secrets)
		if (secret->env && strcasecmp(secret->env, name) == 0)
			return "a secret of the policy";
	return NULL;
}

static bool
names_locale(const char *name)
{
	FOR_EACH(variable, locale_variables)
		if (same(*variable, name))
			return true;
	return false;
}

static bool
is_installed(const char *name)
{
	locale_t locale;

	if (same(name, DEFAULT_LOCALE))
		return true;
	locale = newlocale(LC_CTYPE_MASK, name, NULL);
	if (locale)
		freelocale(locale);
	return locale != NULL;
}

static void
set_defaults(const struct request *request, struct command_plan *command, const char *workdir)
{
	const char *terminal = command_get_variable(
		&(struct command_plan){ .environment = request->caller_environment }, "TERM");

	command_set_variable(command, "PATH", PLAN_PATH);
	command_set_variable(command, "HOME", workdir);
	command_set_variable(command, "LANG", DEFAULT_LOCALE);
	command_set_variable(command, "USER", "sandbox");
	command_set_variable(command, "LOGNAME", "sandbox");
	if (terminal && request->caller_has_terminal)
		command_set_variable(command, "TERM", terminal);
}

static bool
is_named(const struct strings *patterns, const char *name)
{
	FOR_EACH_IN(pattern, *patterns)
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}

/* However wide the pattern, a secret's true value and the caller's own proxy stay outside. */
static bool
is_kept(const struct decision *decision, struct variable variable)
{
	bool kept = is_named(&decision->level->keep_env, variable.name);

	if (!*variable.value && names_locale(variable.name))
		return false;
	FOR_EACH_IN(toolchain, decision->toolchains)
		kept |= is_named(&toolchain->keep_env, variable.name);
	return kept && !reserved_for(decision->policy, variable.name);
}

/* Returns whether it kept the name of a locale that this host lacks. */
static bool
keep_variables(struct decision *decision)
{
	bool lacking = false;

	if (decision->level->keep_env.count == 0 && decision->toolchains.count == 0)
		return false;
	FOR_EACH_IN(entry, decision->request->caller_environment) {
		struct variable variable = split(decision, *entry);

		if (!variable.value || !is_kept(decision, variable))
			continue;
		command_set_variable(decision->command, variable.name, variable.value);
		if (!lacking && names_locale(variable.name))
			lacking = !is_installed(variable.value);
	}
	return lacking;
}

static bool
sets_locale(struct decision *decision, const struct strings *entries)
{
	FOR_EACH_IN(entry, *entries)
		if (names_locale(split(decision, *entry).name))
			return true;
	return false;
}

/* The image's home would be read-only. */
static void
set_from_image(struct decision *decision)
{
	FOR_EACH_IN(entry, decision->image.environment) {
		struct variable variable = split(decision, *entry);

		if (variable.value && *variable.name && !same(variable.name, "HOME") &&
		    !reserved_for(decision->policy, variable.name))
			command_set_variable(decision->command, variable.name, variable.value);
	}
}

static void
set_from_toolchains(struct decision *decision)
{
	FOR_EACH_IN(toolchain, decision->toolchains) {
		FOR_EACH_IN(entry, toolchain->env) {
			struct variable variable = split(decision, *entry);

			if (!toolchains_lack(decision, toolchain, variable.value))
				command_set_variable(decision->command, variable.name,
						     variable.value);
		}
	}
	toolchains_set_path(decision);
}

/* These name files of the sandbox's, so no variable of the caller's replaces them. */
static void
set_from_workspace(struct decision *decision)
{
	enum plan_home home = decision->plan->workspace.home;

	if (decision->request->bare || decision->request->fetch)
		return;
	if (home != PLAN_HOME_WORKDIR)
		command_set_variable(decision->command, "HOME",
				     home == PLAN_HOME_TMP ? "/tmp" : PLAN_KEPT_HOME);
	if (decision->level->git)
		command_set_variable(decision->command, "GIT_CONFIG_SYSTEM", PLAN_GIT_SETTINGS);
}

static void
start_afresh(struct decision *decision)
{
	set_defaults(decision->request, decision->command, decision->plan->workdir ?: "/tmp");
	set_from_image(decision);
	set_from_toolchains(decision);
	/* One missing locale makes setlocale() fail whole, and programs then know only ASCII. */
	if (keep_variables(decision) && !sets_locale(decision, &decision->level->env) &&
	    !sets_locale(decision, &decision->request->env))
		command_set_variable(decision->command, "LC_ALL", DEFAULT_LOCALE);
	set_from_workspace(decision);
}

static void
inherit(struct decision *decision)
{
	struct command_plan *command = decision->command;

	FOR_EACH_IN(entry, decision->request->caller_environment)
		strings_add(&command->arena, &command->environment, *entry);
	if (decision->request->workdir || decision->request->chdir)
		command_set_variable(command, "PWD", command->chdir);
}

static int
check_flag(const struct policy *policy, struct variable variable)
{
	const char *purpose = reserved_for(policy, variable.name);

	/* The value stays out of messages: they are logged. */
	if (!*variable.name)
		return error_set(-EINVAL, "--env lacks a name. Write --env NAME=VALUE.");
	if (purpose)
		return error_set(-EPERM,
				 "--env cannot set %s, which is reserved for %s. Leave it out.",
				 variable.name, purpose);
	if (!variable.value)
		return error_set(-EINVAL,
				 "--env cannot pass \"%s\" on, since it is not set. Export it, or "
				 "write --env NAME=VALUE.",
				 variable.name);
	return 0;
}

static bool
may_pass(const struct decision *decision, const struct policy_level *level, const char *name)
{
	return !decision->request->agent || level->rung == 0 || is_named(&level->keep_env, name);
}

/* An agent is refused whether or not the variable is set, so that it does not learn which are. */
static int
check_passed(const struct decision *decision)
{
	FOR_EACH_IN(name, decision->request->passed)
		if (!may_pass(decision, decision->own_level, *name))
			return terms_refuse_widening(decision, "--env", *name);
	return 0;
}

/*
 * A request may bring a great many variables, and command_set_variable() would search the whole
 * list for each. So the names are looked up in a hash table, which gives each one's place in the
 * list.
 */
static int
set_requested(struct decision *decision)
{
	struct command_plan *command = decision->command;
	struct strings *list = &command->environment;
	AUTO_JSON json_t *places = must(json_object());

	/* Backwards, since the first entry for a name is the one that counts. */
	for (size_t i = list->count; i-- > 0;)
		json_object_set_new_nocheck(places, split(decision, list->items[i]).name,
					    json_integer((json_int_t)i));
	FOR_EACH_IN(entry, decision->request->env) {
		struct variable variable = split(decision, *entry);
		const json_t *place = json_object_get(places, variable.name);

		TRY(check_flag(decision->policy, variable));
		if (decision->narrowed && !may_pass(decision, decision->level, variable.name) &&
		    strings_contain(&decision->request->passed, variable.name))
			continue;
		if (place) {
			list->items[json_integer_value(place)] =
				arena_copy(&command->arena, *entry);
		} else {
			json_object_set_new_nocheck(places, variable.name,
						    json_integer((json_int_t)list->count));
			strings_add(&command->arena, list, *entry);
		}
	}
	return 0;
}

int
environment_build(struct decision *decision)
{
	TRY(check_passed(decision));
	if (decision->plan->rung == 0)
		inherit(decision);
	else
		start_afresh(decision);
	FOR_EACH_IN(entry, decision->level->env) {
		struct variable variable = split(decision, *entry);

		command_set_variable(decision->command, variable.name, variable.value);
	}
	return decision->request->env.count > 0 ? set_requested(decision) : 0;
}
