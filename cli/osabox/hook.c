/* osabox hook: sends an agent CLI's shell commands into a session. */
#include "gateway/hook/hook.h"

#include <stdio.h>

#include "cli/osabox/commands.h"
#include "cli/osabox/invocation.h"
#include "cli/print.h"

static int
print_config(const struct hook_format *format, struct arena *arena, char **words)
{
	struct strings options = { 0 };
	AUTO_JSON json_t *config = NULL;

	for (; *words; words++)
		if (!same(*words, "--print-config"))
			strings_add(arena, &options, *words);
	TRY(hook_make_config(format, &options, &config));
	json_dumpf(config, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
	return 0;
}

static int
answer(struct invocation *invocation, struct hook_call *call)
{
	AUTO_JSON json_t *reply = NULL;

	hook_start_deadline();
	TRY(hook_read_call(&invocation->arena, STDIN_FILENO, call));
	if (!call->input) {
		puts("{}");
		return 0;
	}
	TRY(hook_enter_project(&invocation->arena, call, &invocation->request));
	TRY(hook_make_reply(call, &invocation->request, &reply));
	/* A CLI that finds anything beside the reply passes over it, and runs the model's text. */
	TRY(session_start_with(invocation, invocation->request.session, true));
	print_json(reply);
	return 0;
}

static int
hook(struct invocation *invocation, struct hook_call *call, int argc, char **argv)
{
	const char *name = "";

	/* The CLI's name comes before the options, or after them. */
	if (argc > 1 && argv[1][0] != '-') {
		name = *++argv;
		argc--;
	} else if (hook_find_format(argv[argc - 1], &call->format) == 0) {
		name = argv[--argc];
		argv[argc] = NULL;
	}
	TRY(invocation_parse(invocation, INVOCATION_HOOK, argc, argv));
	TRY(hook_find_format(name, &call->format));
	if (invocation->print_config)
		TRY(print_config(call->format, &invocation->arena, argv + 1));
	else
		TRY(answer(invocation, call));
	if (fflush(stdout) != 0 || ferror(stdout))
		return error_set(-errno, "cannot write to standard output: %m.");
	return 0;
}

int
hook_command(int argc, char **argv, UNUSED int closed)
{
	struct invocation invocation = { 0 };
	struct hook_call call = { 0 };
	int status = hook(&invocation, &call, argc, argv);

	hook_free_call(&call);
	invocation_free(&invocation);
	return status < 0 ? print_error(HOOK_EXIT_BLOCK) : EXIT_SUCCESS;
}
