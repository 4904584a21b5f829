/*
 * What a sandbox with a way out needs inside: the proxy's address, and a placeholder for each key.
 */
#include <inttypes.h>

#include "base/places.h"
#include "base/text.h"
#include "policy/request/decision.h"

#define STRING(text) #text
#define PROXY_URL(port) "http://" PLAN_PROXY_ADDRESS ":" STRING(port)
#define NO_PROXY "localhost,127.0.0.1,::1," PLAN_HOSTNAME

/* Java reads none of the usual variables. This is the only one that every JVM reads. */
#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"
#define JAVA_PROXY(port) " -Dhttps.proxyHost=" PLAN_PROXY_ADDRESS " -Dhttps.proxyPort=" STRING(port)
#define JAVA_OPTIONS "-Djavax.net.ssl.trustStore=" PLAN_JAVA_ROOTS JAVA_PROXY(PLAN_PROXY_PORT)

#define GIT_USER "x-access-token" /* GitHub's name for a token; most servers take any */
#define GIT_WILDCARD_LABELS 4

struct setting {
	const char *name, *value;
};

static const struct setting variables[] = {
	/* Plain HTTP goes there too, to be told why it is refused. */
	{ "HTTPS_PROXY", PROXY_URL(PLAN_PROXY_PORT) },
	{ "https_proxy", PROXY_URL(PLAN_PROXY_PORT) },
	{ "HTTP_PROXY", PROXY_URL(PLAN_PROXY_PORT) },
	{ "http_proxy", PROXY_URL(PLAN_PROXY_PORT) },
	{ "SSL_CERT_FILE", PLAN_PROXY_ROOTS },
	{ "CURL_CA_BUNDLE", PLAN_PROXY_ROOTS },
	{ "GIT_SSL_CAINFO", PLAN_PROXY_ROOTS },
	{ "REQUESTS_CA_BUNDLE", PLAN_PROXY_ROOTS },
	{ "NODE_EXTRA_CA_CERTS", PLAN_PROXY_ROOTS },
	{ "npm_config_cafile", PLAN_PROXY_ROOTS }, /* an npmrc's would replace Node's roots */
	{ "AWS_CA_BUNDLE", PLAN_PROXY_ROOTS },
};

/* A level's `env` may give these other values. So may --env, unless the name is reserved. */
static const struct setting defaults[] = {
	{ "NODE_USE_ENV_PROXY", "1" },
	{ "PIP_CERT", PLAN_PROXY_ROOTS },
	{ "CARGO_HTTP_CAINFO", PLAN_PROXY_ROOTS },
	{ "DENO_CERT", PLAN_PROXY_ROOTS },
	{ "HTTPLIB2_CA_CERTS", PLAN_PROXY_ROOTS },
	{ "NIX_SSL_CERT_FILE", PLAN_PROXY_ROOTS },
};

static bool
assigns(struct strings entries, const char *name)
{
	return command_get_variable(&(struct command_plan){ .environment = entries }, name) != NULL;
}

/* It is no secret, and follows from the name alone, so that every proxy knows it. */
static const char *
placeholder_for(struct arena *arena, const char *name)
{
	return arena_printf(arena, "osabox-placeholder-%016" PRIx64, text_hash(name));
}

static bool
is_granted(const struct sandbox_plan *plan, const char *secret)
{
	FOR_EACH_IN(grant, plan->egress)
		if (strings_contain(&grant->secrets, secret))
			return true;
	return false;
}

void
egress_add_secrets(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	struct arena *arena = &plan->arena;

	FOR_EACH_IN(secret, decision->policy->secrets) {
		struct plan_secret *added;

		if (!is_granted(plan, secret->name))
			continue;
		added = ARENA_APPEND(arena, plan->secrets);
		*added = (struct plan_secret){
			.name = arena_copy(arena, secret->name),
			.headers = strings_copy(arena, &secret->headers),
			.placeholder = placeholder_for(arena, secret->name),
			.hosts = strings_copy(arena, &secret->hosts),
			.system = secret->system,
			.git = secret->git,
		};
		if (secret->env && decision->command)
			command_set_variable(decision->command, secret->env, added->placeholder);
	}
}

/* Plain HTTP to a host under `tcp` is to go to its port, as any other protocol does. */
static void
set_no_proxy(struct decision *decision)
{
	struct strings hosts = { 0 };
	const char *value;

	strings_add(&decision->arena, &hosts, NO_PROXY);
	FOR_EACH_IN(port, decision->plan->ports)
		if (port->plain && !strings_contain(&hosts, port->name))
			strings_add(&decision->arena, &hosts, port->name);
	value = strings_join(&decision->arena, &hosts, ",");
	command_set_variable(decision->command, "NO_PROXY", value);
	command_set_variable(decision->command, "no_proxy", value);
}

/* In git's patterns a * is one label, so a wildcard takes a section for each depth. */
static void
add_git_host(struct arena *arena, struct strings *sections, const char *host, const char *password)
{
	for (int labels = *host == '*' ? GIT_WILDCARD_LABELS : 1; labels > 0; labels--) {
		strings_add(arena, sections,
			    arena_printf(arena,
					 "[credential \"https://%s\"]\n\tusername = " GIT_USER "\n"
					 "\thelper = \"!echo password=%s; :\"\n",
					 host, password));
		host = arena_printf(arena, "*.%s", host);
	}
}

const char *
egress_git_settings(struct decision *decision)
{
	struct strings sections = { 0 };

	FOR_EACH_IN(secret, decision->plan->secrets) {
		if (!secret->git)
			continue;
		FOR_EACH_IN(host, secret->hosts)
			add_git_host(&decision->arena, &sections, *host, secret->placeholder);
	}
	return strings_join(&decision->arena, &sections, "");
}

/* Options that were there come last, and so win. A variable that was emptied stays so. */
static void
add_java_trust(struct decision *decision)
{
	const char *given = command_get_variable(decision->command, JAVA_VARIABLE);

	plan_add_mount(decision->plan, (struct plan_mount){ PLAN_FILE, PLAN_ROOTS | PLAN_FOR_JAVA,
							    0644, .target = PLAN_JAVA_ROOTS });
	if (given && !*given)
		return;
	command_set_variable(decision->command, JAVA_VARIABLE,
			     given ? arena_printf(&decision->arena, JAVA_OPTIONS " %s", given)
				   : JAVA_OPTIONS);
}

/* No file can be added to an image's /etc, or to a directory of the host's. */
static void
add_chromium_trust(struct decision *decision)
{
	static const char *const policies[] = {
		"/etc/chromium/policies/managed/osabox.json",
		"/etc/opt/chrome/policies/managed/osabox.json",
		"/etc/opt/chrome_for_testing/policies/managed/osabox.json",
	};

	FOR_EACH(path, policies)
		if (!decision->plan->image && !binds_find(decision, *path, ~0U))
			plan_add_mount(decision->plan,
				       (struct plan_mount){ PLAN_FILE,
							    PLAN_ROOTS | PLAN_FOR_CHROMIUM, 0644,
							    .target = *path });
}

void
egress_open(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	const struct plan_mount steps[] = {
		{ PLAN_SOCKET, .target = PLAN_PROXY_SOCKET },
		{ PLAN_FILE, PLAN_ROOTS, 0644, .target = PLAN_PROXY_ROOTS },
		{ PLAN_BIND, .source = place_program(&decision->arena, "osabox-fetch"),
		  .target = PLAN_TOOLS "/fetch" },
		/* Debian's wget reads none of the variables. */
		{ PLAN_FILE, .mode = 0644, .source = "ca_certificate = " PLAN_PROXY_ROOTS "\n",
		  .target = "/etc/wgetrc" },
	};
	const struct plan_mount call = { PLAN_BIND,
					 .source = place_program(&decision->arena, "osabox-call"),
					 .target = PLAN_TOOLS "/call" };

	plan->listen = true;
	if (decision->policy->upstream)
		plan->upstream = arena_copy(&plan->arena, decision->policy->upstream);
	FOR_EACH(step, steps)
		plan_add_mount(plan, *step);
	if (plan->capabilities.count > 0)
		plan_add_mount(plan, call);
	FOR_EACH(variable, variables)
		command_set_variable(decision->command, variable->name, variable->value);
	FOR_EACH(variable, defaults)
		if (!assigns(decision->level->env, variable->name) &&
		    !assigns(decision->request->env, variable->name))
			command_set_variable(decision->command, variable->name, variable->value);
	command_set_variable(decision->command, "PATH",
			     arena_printf(&decision->arena, "%s:" PLAN_TOOLS,
					  command_get_variable(decision->command, "PATH")));
	set_no_proxy(decision);
	add_java_trust(decision);
	add_chromium_trust(decision);
	egress_add_secrets(decision);
	if (*egress_git_settings(decision))
		command_set_variable(decision->command, "GIT_CONFIG_SYSTEM", PLAN_GIT_SETTINGS);
}
