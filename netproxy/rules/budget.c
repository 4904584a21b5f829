/* The ledger holds what was spent and never a limit, since each run may bring a lower one. */
#include "netproxy/rules/budget.h"

#include <time.h>

#include "base/error.h"
#include "netproxy/rules/ledger.h"

/* One of a grant's two budgets. */
struct meter {
	const char *key, *unit;
	struct units_text (*format)(uint64_t amount);
	uint64_t limit, refill_ms;
	_Atomic uint64_t *spent;
	struct ledger_period *period;
};

struct budget {
	struct ledger ledger;
	struct meter requests, bytes;
	const char *grant;
	bool has_session;
	unsigned retry_seconds;
};

int
budget_open(int state, uid_t user, const char *session, const struct plan_egress *grant,
	    struct budget **budget)
{
	bool refills = grant->requests_refill_ms || grant->bytes_refill_ms;
	struct ledger ledger;

	TRY(ledger_open(state, user, session, grant->grant, refills, &ledger));
	*budget = must(malloc(sizeof(**budget)));
	**budget = (struct budget){
		.ledger = ledger,
		.requests = { "requests", grant->requests == 1 ? "request" : "requests",
			      units_count, grant->requests, grant->requests_refill_ms,
			      &ledger.counts->requests, &ledger.counts->requests_period },
		.bytes = { "bytes", "of traffic", units_size, grant->bytes, grant->bytes_refill_ms,
			   &ledger.counts->bytes, &ledger.counts->bytes_period },
		.grant = grant->grant,
		.has_session = session != NULL,
	};
	return 0;
}

/* By the calendar, since a period outlasts a reboot. */
static int64_t
now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/*
 * How high the counter may go for now. The first charge after a period's end begins the next. One
 * run wins that race, and until it has noted what was spent, the others see the lower ceiling.
 */
static uint64_t
ceiling(const struct meter *meter)
{
	int64_t began, now, length = (int64_t)meter->refill_ms;
	uint64_t spent = *meter->spent;

	if (length == 0)
		return meter->limit;
	began = meter->period->began_ms;
	now = now_ms();
	if ((began <= now - length || began >= now + length) &&
	    atomic_compare_exchange_strong(&meter->period->began_ms, &began, now))
		meter->period->spent_before = spent;
	spent = meter->period->spent_before;
	return spent + MIN(meter->limit, UINT64_MAX - spent);
}

/* Takes as much of `wanted` as is left. */
static uint64_t
take(const struct meter *meter, uint64_t wanted)
{
	uint64_t limit = ceiling(meter), spent = *meter->spent, taken;

	do
		taken = spent < limit ? MIN(wanted, limit - spent) : 0;
	while (taken > 0 && !atomic_compare_exchange_weak(meter->spent, &spent, spent + taken));
	return taken;
}

static int
refuse(struct budget *budget, const struct meter *meter, int code)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *scope = budget->has_session ? "session" : "run", *advice = ". Ask";
	const char *setting = budget->grant ? arena_printf(&arena, "`%s` in [grant %s]", meter->key,
							   budget->grant)
					    : arena_printf(&arena, "--%s", meter->key);

	budget->retry_seconds = 0;
	if (meter->refill_ms) {
		int64_t left = meter->period->began_ms + (int64_t)meter->refill_ms - now_ms();

		budget->retry_seconds = howmany(MAX(left, 1), 1000);
		advice = arena_printf(&arena, " in %s. Retry in %s, or ask",
				      units_duration(meter->refill_ms).text,
				      units_duration(budget->retry_seconds * UINT64_C(1000)).text);
	}
	return error_set(code, "this %s has used up its budget of %s %s%s a human to raise %s.",
			 scope, meter->format(meter->limit).text, meter->unit, advice, setting);
}

int
budget_charge_request(struct budget *budget)
{
	TRY(ledger_check(&budget->ledger));
	budget->ledger.counts->used = time(NULL);
	if (ceiling(&budget->bytes) <= *budget->bytes.spent)
		return refuse(budget, &budget->bytes, BUDGET_NO_BYTES);
	if (take(&budget->requests, 1) == 0)
		return refuse(budget, &budget->requests, BUDGET_NO_REQUESTS);
	return 0;
}

size_t
budget_charge_bytes(struct budget *budget, size_t wanted)
{
	size_t taken;

	if (ledger_check(&budget->ledger) < 0)
		return 0;
	taken = take(&budget->bytes, wanted);
	budget->ledger.counts->used = time(NULL);
	if (taken < wanted)
		refuse(budget, &budget->bytes, BUDGET_NO_BYTES);
	return taken;
}

unsigned
budget_retry_seconds(const struct budget *budget)
{
	return budget->retry_seconds;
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
