/*
 * The kinds of text that keys take. Each function checks entry->text and leaves its usual
 * spelling there, or records what is wrong with it.
 */
#pragma once

#include "policy/syntax.h"

typedef int value_check(struct arena *arena, struct syntax_entry *entry);

value_check value_name;            /* of an agent, a level, a grant... */
value_check value_path;            /* absolute, or below ~ */
value_check value_protected_path;  /* relative to the work directory */
value_check value_file_pattern;    /* as in .gitignore */
value_check value_variable;        /* NAME */
value_check value_pattern;         /* NAME, with wildcards */
value_check value_assignment;      /* NAME=VALUE */
value_check value_tool_path;       /* a path, which may also start with $NAME */
value_check value_tool_assignment; /* NAME=VALUE, where VALUE may start with ~/ */
value_check value_ports;           /* PORT or FIRST-LAST */
value_check value_method;
value_check value_header;
value_check value_user;
value_check value_word; /* anything without blanks */

/* In host.c */
value_check value_allow;        /* [*.]host[:port][/path] */
value_check value_allow_or_any; /* that, or a lone star */
value_check value_tcp;          /* host:port */
value_check value_host;         /* [*.]host[:port] */
value_check value_post;         /* host[:port]/path, in which * is any segment */
value_check value_resolve;      /* host=ADDRESS:PORT */
value_check value_upstream;     /* [http://]host:port */

/* Whether the quotes around this entry of `kind` were meant to go around a whole list. */
bool value_is_list(value_check *kind, const struct syntax_entry *entry);

/* Whether NAME=VALUE has a ~, $PATH, $HOME or $NAME, which only a shell would expand. */
bool value_needs_shell(const char *assignment);

/* 'cannot use "TEXT": WHY' */
int value_refuse(const char *text, const char *why);
