#include "gateway/rpc/rpc.h"

#include <sys/socket.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/text.h"

#define PIECE_BYTES (48 << 10) /* a multiple of 3, so that base64 pads only the last piece */

const char *
rpc_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static json_t *
envelope(json_t *id, const char *name, json_t *value)
{
	return must(json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, name, value));
}

json_t *
rpc_result(json_t *id, json_t *result)
{
	return envelope(id, "result", result);
}

json_t *
rpc_error(json_t *id, enum rpc_code code, const char *message, json_t *data)
{
	return envelope(id, "error",
			json_pack("{si so so*}", "code", code, "message", json_from_text(message),
				  "data", data));
}

json_t *
rpc_request(json_t *id, const char *method, json_t *parameters)
{
	return must(json_pack("{ss sO* ss so}", "jsonrpc", "2.0", "id", id, "method", method,
			      "params", parameters));
}

struct rpc_peer
rpc_peer(int fd, size_t longest)
{
	fcntl(fd, F_SETFL, O_NONBLOCK);
	return (struct rpc_peer){
		.fd = fd,
		.in = { .limit = longest, .bulk = true },
		.out = { .limit = SIZE_MAX / 4, .bulk = true },
	};
}

void
rpc_close(struct rpc_peer *peer)
{
	fd_close(&peer->fd);
	buffer_free(&peer->in);
	buffer_free(&peer->out);
}

static int
append(const char *bytes, size_t length, void *buffer)
{
	return buffer_add(buffer, bytes, length);
}

void
rpc_queue(struct rpc_peer *peer, const char *mark, json_t *message)
{
	buffer_add(&peer->out, mark, strlen(mark));
	json_dump_callback(message, append, &peer->out, JSON_COMPACT | JSON_ENCODE_ANY);
	buffer_add(&peer->out, "\n", 1);
	json_decref(message);
}

void
rpc_begin_result(struct rpc_peer *peer, const char *mark, json_t *id, json_t *fields)
{
	buffer_printf(&peer->out, "%s{\"jsonrpc\":\"2.0\",\"id\":", mark);
	json_dump_callback(id, append, &peer->out, JSON_ENCODE_ANY);
	buffer_printf(&peer->out, ",\"result\":{");
	json_dump_callback(fields, append, &peer->out, JSON_COMPACT | JSON_EMBED);
	json_decref(fields);
}

/* Adds the next piece of UTF-8 text to a JSON string. Returns how many bytes that was. */
static size_t
add_text(struct buffer *out, const struct buffer *text)
{
	const char *bytes = buffer_bytes(text);
	size_t length = MIN(buffer_length(text), PIECE_BYTES);
	AUTO_JSON json_t *piece = NULL;
	AUTO_FREE char *quoted = NULL;

	while ((bytes[length] & 0xc0) == 0x80) /* it continues a character */
		length--;
	piece = json_stringn_nocheck(bytes, length);
	quoted = must(json_dumps(piece, JSON_ENCODE_ANY));
	buffer_add(out, quoted + 1, strlen(quoted) - 2);
	return length;
}

static size_t
add_base64(struct buffer *out, const struct buffer *bytes)
{
	size_t length = MIN(buffer_length(bytes), PIECE_BYTES);

	base64_encode(buffer_bytes(bytes), length, out);
	return length;
}

void
rpc_add_bytes(struct rpc_peer *peer, const char *name, struct buffer *bytes)
{
	bool as_text = text_suits_json(buffer_bytes(bytes), buffer_length(bytes));

	buffer_printf(&peer->out, ",\"%s%s\":\"", name, as_text ? "" : "_base64");
	while (buffer_length(bytes) > 0)
		buffer_drop(bytes,
			    as_text ? add_text(&peer->out, bytes) : add_base64(&peer->out, bytes));
	buffer_printf(&peer->out, "\"");
}

void
rpc_end_result(struct rpc_peer *peer)
{
	buffer_printf(&peer->out, "}}\n");
}

bool
rpc_flush(struct rpc_peer *peer)
{
	while (buffer_length(&peer->out) > 0) {
		ssize_t sent = send(peer->fd, buffer_bytes(&peer->out), buffer_length(&peer->out),
				    MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EAGAIN;
		buffer_drop(&peer->out, sent);
	}
	buffer_free(&peer->out);
	return true;
}

size_t
rpc_line(struct rpc_peer *peer)
{
	const char *bytes = buffer_bytes(&peer->in);
	const char *end =
		memchr(bytes + peer->searched, '\n', buffer_length(&peer->in) - peer->searched);

	peer->searched = end ? 0 : buffer_length(&peer->in);
	return end ? (size_t)(end - bytes) + 1 : 0;
}

void
rpc_drop(struct rpc_peer *peer, size_t length)
{
	buffer_drop(&peer->in, length);
	peer->searched = 0;
	if (buffer_length(&peer->in) == 0)
		buffer_free(&peer->in);
}

struct pollfd
rpc_wait(const struct rpc_peer *peer, bool reading)
{
	return (struct pollfd){
		.fd = peer->fd,
		.events =
			(short)((reading ? POLLIN : 0) | (buffer_length(&peer->out) ? POLLOUT : 0)),
	};
}
