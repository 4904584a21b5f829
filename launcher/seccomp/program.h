/*
 * At build time: one BPF program, written from its end, so that a jump's targets are always known.
 * Each call puts an instruction in front, and returns its label.
 */
#pragma once

#include "base/macros.h"

typedef size_t program_label;

program_label program_return(uint32_t answer);
program_label program_jump(uint16_t test, uint32_t value, program_label yes, program_label no);

/* These two go on with the instruction that was put in last. */
program_label program_load(size_t offset); /* in struct seccomp_data */
program_label program_mask(uint32_t mask);

/* Prints it as a struct sock_fprog, and begins the next. */
void program_print(void);
