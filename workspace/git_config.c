#include "workspace/git_config.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct parser {
	struct arena *arena;
	const char *at;
	char *scratch; /* as long as the whole text */
};

static char *
take_name(struct parser *parser, const char *punctuation)
{
	size_t length = 0;

	while (isalnum((unsigned char)*parser->at) ||
	       (*parser->at && strchr(punctuation, *parser->at)))
		parser->scratch[length++] = (char)tolower((unsigned char)*parser->at++);
	return arena_copy_bytes(parser->arena, parser->scratch, length);
}

/* [section], [section "subsection"], or the older [section.subsection]. */
static int
take_heading(struct parser *parser, struct git_setting *setting)
{
	size_t length = 0;

	parser->at++;
	setting->section = take_name(parser, "-");
	if (*parser->at == '.') {
		parser->at++;
		setting->subsection = take_name(parser, "-.");
		return *parser->at++ == ']' ? 0 : -EINVAL;
	}
	parser->at += strspn(parser->at, BLANKS);
	if (*parser->at == '"') {
		for (parser->at++; *parser->at != '"'; parser->at++) {
			parser->at += *parser->at == '\\';
			if (!*parser->at || *parser->at == '\n')
				return -EINVAL;
			parser->scratch[length++] = *parser->at;
		}
		parser->at++;
	}
	setting->subsection = arena_copy_bytes(parser->arena, parser->scratch, length);
	return *parser->at++ == ']' ? 0 : -EINVAL;
}

static int
take_value(struct parser *parser, const char **value)
{
	static const char escapes[] = "ntb\"\\", meanings[] = "\n\t\b\"\\";
	size_t length = 0, without_blanks = 0;
	bool quoted = false;

	for (; *parser->at && !strchr(quoted ? "\n" : "\n#;", *parser->at); parser->at++) {
		char byte = *parser->at;

		if (!quoted && strchr(BLANKS, byte)) {
			if (length > 0)
				parser->scratch[length++] = byte;
			continue;
		}
		if (byte == '"') {
			quoted = !quoted;
		} else if (byte != '\\') {
			parser->scratch[length++] = byte;
		} else if (starts_with(parser->at, "\\\n") || starts_with(parser->at, "\\\r\n")) {
			parser->at = strchr(parser->at, '\n');
		} else if (*++parser->at && strchr(escapes, *parser->at)) {
			parser->scratch[length++] =
				meanings[strchr(escapes, *parser->at) - escapes];
		} else {
			return -EINVAL;
		}
		without_blanks = length;
	}
	*value = arena_copy_bytes(parser->arena, parser->scratch, without_blanks);
	return quoted ? -EINVAL : 0;
}

/* A key with no value is a switch that is on. */
static int
take_setting(struct parser *parser, struct git_setting *setting)
{
	if (!isalpha((unsigned char)*parser->at))
		return -EINVAL;
	setting->key = take_name(parser, "-");
	setting->value = "true";
	parser->at += strspn(parser->at, BLANKS);
	if (*parser->at != '=')
		return *parser->at && !strchr("\n#;", *parser->at) ? -EINVAL : 0;
	parser->at++;
	return take_value(parser, &setting->value);
}

int
git_config_parse(struct arena *arena, const char *text, struct git_settings *settings)
{
	struct parser parser = { arena, text, arena_alloc(arena, strlen(text)) };
	struct git_setting setting = { "", "", "", "" };
	int status = 0;

	if (starts_with(text, BYTE_ORDER_MARK))
		parser.at += strlen(BYTE_ORDER_MARK);
	while (status == 0 && *(parser.at += strspn(parser.at, BLANKS "\n"))) {
		if (*parser.at == '#' || *parser.at == ';')
			parser.at = strchrnul(parser.at, '\n');
		else if (*parser.at == '[')
			status = take_heading(&parser, &setting);
		else if ((status = take_setting(&parser, &setting)) == 0)
			*ARENA_APPEND(arena, *settings) = setting;
	}
	return status;
}

int
git_config_read(struct arena *arena, const char *path, char **text)
{
	AUTO_BUFFER struct buffer bytes = { .limit = GIT_CONFIG_BYTES_MAX };
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return -ENOENT;
	TRY(fd = fd_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, 0));
	TRY(buffer_read_all(&bytes, fd));
	*text = arena_copy(arena, buffer_bytes(&bytes));
	return 0;
}

const char *
git_config_path(struct arena *arena, const char *file, const char *value)
{
	const char *home = starts_with(value, "~/") ? place_home(arena) : NULL;

	if (home)
		return arena_printf(arena, "%s/%s", home, value + 2);
	if (value[0] == '/')
		return value;
	return arena_printf(arena, "%.*s/%s", (int)(strrchr(file, '/') - file), file, value);
}
