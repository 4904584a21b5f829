#include "plan/finding.h"

#include <errno.h>

static void
remove_entry(struct findings *findings, const char *entry)
{
	size_t start = entry - findings->bytes, size = strlen(entry) + 1;

	findings->length -= size;
	memmove(findings->bytes + start, entry + size, findings->length - start);
}

void
findings_remove(struct findings *findings, enum finding_kind kind, const char *subject)
{
	FOR_EACH_FINDING(entry, findings) {
		if (*entry == (char)kind && same(entry + 1, subject)) {
			remove_entry(findings, entry);
			return;
		}
	}
}

static const char *
least_telling(const struct findings *findings)
{
	FOR_EACH_FINDING(entry, findings)
		if (*entry == FINDING_MISSING || *entry == FINDING_SEARCH)
			return entry;
	return findings->bytes;
}

void
findings_add(struct findings *findings, enum finding_kind kind, const char *subject)
{
	size_t size = strlen(subject) + 1;

	if (size > FINDING_SUBJECT_MAX)
		return;
	findings_remove(findings, kind, subject);
	while (findings->length + 1 + size > sizeof(findings->bytes))
		remove_entry(findings, least_telling(findings));
	findings->bytes[findings->length++] = (char)kind;
	memcpy(findings->bytes + findings->length, subject, size);
	findings->length += size;
}

void
wire_findings(struct wire *wire, struct findings *findings)
{
	wire_u32(wire, &findings->length, sizeof(findings->bytes));
	if (wire->status == 0)
		wire_bytes(wire, findings->bytes, findings->length);
	if (wire->status == 0 && findings->length > 0 && findings->bytes[findings->length - 1])
		wire->status = -EBADMSG;
	if (wire->status < 0)
		findings->length = 0;
}
