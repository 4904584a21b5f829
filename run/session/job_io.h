/* The session's ends of one job's streams: the output that is kept, and the input that waits. */
#pragma once

#include "base/waits.h"
#include "run/run.h"

#define JOB_OUTPUT_BYTES (1 << 20)  /* the last that are kept of a job's */
#define JOB_UNREAD_BYTES (64 << 10) /* the first that are kept of what is unread */
#define JOB_INPUT_BYTES (1 << 20)   /* that may wait for a job to read them */

struct job_io {
	int terminal; /* its pty's master or, under gVisor, a socket that is relayed to that */
	bool client_has_terminal; /* and so we leave it alone */
	int outputs[2];           /* pipes */
	struct buffer output;
	uint64_t dropped;      /* the offset of the first byte of `output` */
	uint64_t unread;       /* the offset for SESSION_UNREAD */
	struct buffer rescued; /* the bytes from there on that `output` has dropped */

	int input; /* the rest is private */
	struct buffer unwritten;
	bool closes_input; /* once all is written */
};

void job_io_init(struct job_io *io, bool in_foreground);
void job_io_free(struct job_io *io);

/*
 * A job in the background has pipes of ours, one of them for both outputs; or a terminal. `made`
 * gets the job's ends, which the caller closes.
 */
int job_io_open(struct job_io *io, struct inherited *inherited, int made[2]);

/* gVisor takes no terminal in and hands none out, so there the reaper relays one to a socket. */
int job_io_relay_terminal(struct job_io *io, struct inherited *inherited, int *made);

/* These two are for a job in the background. */
bool job_io_takes_input(const struct job_io *io);
int job_io_write(struct job_io *io, const struct wire_data *data, bool is_last);

void job_io_wait(const struct job_io *io, bool has_started, struct waits *waits);
void job_io_step(struct job_io *io, const struct waits *waits);
void job_io_drain(struct job_io *io);
