#include "gateway/rpc/output.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "run/complaints.h"

#define READ_BYTES 65536
#define DRAIN_READS 32 /* twice the largest pipe; a writer may have outlived the command */

struct output
output_from(int pipe, const char *name, const struct call *call, struct rpc_peer *connection)
{
	return (struct output){
		.name = name,
		.call = call,
		.connection = connection,
		.fd = pipe,
		.kept = { .limit = SIZE_MAX / 4, .bulk = true },
		.tail = { .limit = SIZE_MAX / 4, .bulk = call->keep_tail > 0 },
		.room = call->max_output,
	};
}

static size_t
whole_length(const struct buffer *kept)
{
	return text_whole_length(buffer_bytes(kept), buffer_length(kept));
}

static void
pass_on(struct output *output, size_t length)
{
	json_t *parameters;

	if (!output->call->stream || length == 0)
		return;
	parameters = must(json_pack("{sO ss}", "id", output->call->id, "stream", output->name));
	json_put_bytes(parameters, "data", buffer_bytes(&output->kept), length);
	rpc_queue(output->connection, WORKER_OTHER, rpc_request(NULL, "output", parameters));
	buffer_drop(&output->kept, length);
}

/* A cap that falls within a character must not turn all of the text into base64. */
static void
cut(struct output *output)
{
	struct buffer whole = { .limit = output->kept.limit, .bulk = true };

	buffer_move(&whole, &output->kept, whole_length(&output->kept));
	buffer_free(&output->kept);
	output->kept = whole;
	output->truncated = true;
}

static void
add_to_tail(struct output *output, const char *bytes, size_t length)
{
	struct buffer *tail = &output->tail;
	size_t most = MAX(output->call->keep_tail, COMPLAINTS_BYTES), taken = MIN(length, most);

	buffer_drop(tail, buffer_length(tail) - MIN(buffer_length(tail), most - taken));
	buffer_add(tail, bytes + length - taken, taken);
}

bool
output_read(struct output *output)
{
	AUTO_FREE char *bytes = must(malloc(READ_BYTES)); /* on the stack, each page is touched */
	ssize_t got = read(output->fd, bytes, READ_BYTES);
	size_t taken;

	if (got == 0 || (got < 0 && errno != EAGAIN))
		fd_close(&output->fd);
	if (got <= 0)
		return false;
	add_to_tail(output, bytes, got);
	taken = MIN((size_t)got, output->room);
	output->room -= taken;
	buffer_add(&output->kept, bytes, taken);
	if (taken < (size_t)got && !output->truncated)
		cut(output);
	if (output->call->stream)
		pass_on(output, whole_length(&output->kept));
	return true;
}

void
output_say(struct output *output, const char *message)
{
	AUTO_FREE char *escaped = text_escape(message);

	buffer_printf(&output->kept, "osabox: %s\n", escaped);
	pass_on(output, buffer_length(&output->kept));
}

void
output_drain(struct output *output)
{
	for (int i = 0; i < DRAIN_READS && output_read(output); i++)
		;
	pass_on(output, buffer_length(&output->kept));
}

/* Text that begins in the middle of a character is still text, from the next one on. */
static void
begin_whole(struct buffer *tail)
{
	const char *bytes = buffer_bytes(tail);
	size_t partial = text_partial_start(bytes, buffer_length(tail));

	if (partial > 0 && text_is_utf8(bytes + partial, buffer_length(tail) - partial))
		buffer_drop(tail, partial);
}

void
output_add_to_result(struct output *output)
{
	AUTO_ARENA struct arena arena = { 0 };

	rpc_add_bytes(output->connection, output->name, &output->kept);
	if (!output->truncated || output->call->keep_tail == 0)
		return;
	buffer_drop(&output->tail, buffer_length(&output->tail) - MIN(buffer_length(&output->tail),
								      output->call->keep_tail));
	begin_whole(&output->tail);
	rpc_add_bytes(output->connection, arena_printf(&arena, "%s_tail", output->name),
		      &output->tail);
}

void
output_free(struct output *output)
{
	fd_close(&output->fd);
	buffer_free(&output->kept);
	buffer_free(&output->tail);
}
