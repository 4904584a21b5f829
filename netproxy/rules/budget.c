/* The ledger holds what was spent and never a limit, since each run may bring a lower one. */
#include "netproxy/rules/budget.h"

#include <time.h>

#include "base/error.h"
#include "netproxy/rules/ledger.h"

struct budget {
	struct ledger ledger;
	const struct plan_egress *grant;
	bool has_session;
};

int
budget_open(int state, uid_t user, const char *session, const struct plan_egress *grant,
	    struct budget **budget)
{
	struct ledger ledger;

	TRY(ledger_open(state, user, session, grant->grant, &ledger));
	*budget = must(malloc(sizeof(**budget)));
	**budget = (struct budget){ ledger, grant, session != NULL };
	return 0;
}

/* Takes as much of `wanted` as is left below `limit`. */
static uint64_t
take(_Atomic uint64_t *counter, uint64_t limit, uint64_t wanted)
{
	uint64_t spent = *counter, taken;

	do
		taken = spent < limit ? MIN(wanted, limit - spent) : 0;
	while (taken > 0 && !atomic_compare_exchange_weak(counter, &spent, spent + taken));
	return taken;
}

static int
refuse(const struct budget *budget, int code, const char *key, const char *limit, const char *unit)
{
	const char *scope = budget->has_session ? "session" : "run";

	if (!budget->grant->grant)
		return error_set(
			code, "this %s has used up its budget of %s %s. Ask a human to raise --%s.",
			scope, limit, unit, key);
	return error_set(code,
			 "this %s has used up its budget of %s %s. Ask a human to raise `%s` in "
			 "[grant %s].",
			 scope, limit, unit, key, budget->grant->grant);
}

static int
refuse_bytes(const struct budget *budget)
{
	return refuse(budget, BUDGET_NO_BYTES, "bytes", units_size(budget->grant->bytes).text,
		      "of traffic");
}

int
budget_charge_request(struct budget *budget)
{
	uint64_t limit = budget->grant->requests;

	TRY(ledger_check(&budget->ledger));
	budget->ledger.counts->used = time(NULL);
	if (budget->ledger.counts->bytes >= budget->grant->bytes)
		return refuse_bytes(budget);
	if (take(&budget->ledger.counts->requests, limit, 1) == 0)
		return refuse(budget, BUDGET_NO_REQUESTS, "requests", units_count(limit).text,
			      limit == 1 ? "request" : "requests");
	return 0;
}

size_t
budget_charge_bytes(struct budget *budget, size_t wanted)
{
	size_t taken;

	if (ledger_check(&budget->ledger) < 0)
		return 0;
	taken = take(&budget->ledger.counts->bytes, budget->grant->bytes, wanted);
	budget->ledger.counts->used = time(NULL);
	if (taken < wanted)
		refuse_bytes(budget);
	return taken;
}

bool
budget_is_damaged(const struct budget *budget)
{
	return budget->ledger.damaged;
}

void
budget_close(struct budget *budget)
{
	if (!budget)
		return;
	ledger_close(&budget->ledger);
	free(budget);
}
