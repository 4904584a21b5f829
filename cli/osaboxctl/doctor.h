/* What the checks of `osaboxctl doctor` share. */
#pragma once

#include "policy/policy.h"
#include "run/run.h"

enum health {
	HEALTH_OK,
	HEALTH_UNUSED,  /* it does not work, and no level needs it */
	HEALTH_WARNING, /* runs work, with less than they could have */
	HEALTH_FAILED,  /* runs are refused */
};

struct examination {
	struct arena arena;
	const char *policy_path;
	struct policy policy; /* zeroes if it is not valid */
	struct enforcement
		enforcement;     /* of the native sandbox that was tried; zeroes if it failed */
	const char *finding;     /* of the last check */
	struct strings remedies; /* lines to print below it */
};

#define FIND(examination, health, ...)                                                             \
	((examination)->finding = arena_printf(&(examination)->arena, __VA_ARGS__), (health))

#define ADVISE(examination, ...)                                                                   \
	strings_add(&(examination)->arena, &(examination)->remedies,                               \
		    arena_printf(&(examination)->arena, __VA_ARGS__))

/* doctor_engines.c. Each builds a real sandbox, and runs nothing in it. */
enum health doctor_check_native(struct examination *examination);
enum health doctor_check_helper(struct examination *examination);
enum health doctor_check_podman(struct examination *examination);
enum health doctor_check_gvisor(struct examination *examination);

/* doctor_apparmor.c */
enum health doctor_check_apparmor(struct examination *examination);

/* doctor_grants.c */
enum health doctor_check_grants(struct examination *examination);
enum health doctor_check_roots(struct examination *examination);
enum health doctor_check_authority(struct examination *examination);
enum health doctor_check_secrets(struct examination *examination);
