/*
 * limits.c
 *	  Enforces join_opt.max_broadcast_size and join_opt.broadcast_timeout.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/counters.h"
#include "base/settings.h"
#include "executor/limits.h"

#define SHUFFLE_HINT                                                                      \
	"or avoid the broadcast: ANALYZE the tables, lower join_opt.broadcast_threshold, or " \
	"set join_opt.strategy to shuffle."

static TimeoutId timer = MAX_TIMEOUTS;
static volatile sig_atomic_t timed_out = false;

void
limits_check_broadcast_size(int64 bytes)
{
	double limit = join_opt_settings.max_broadcast_size * 1024.0;

	if ((double) bytes > limit)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("broadcast exceeds join_opt.max_broadcast_size (%s)",
					   settings_format_size(limit)),
				errdetail("The broadcasts of one stage hold at least %s.",
						  settings_format_size((double) bytes)),
				errhint("Raise join_opt.max_broadcast_size, " SHUFFLE_HINT));
}

/*
 * The timeout poses as a cancel request, because only that interrupts every kind of wait,
 * postgres_fdw's included.
 */
static void
on_timeout(void)
{
	timed_out = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

void
limits_run_broadcast(BroadcastFunction function, void *argument, double *spent)
{
	TimestampTz start = GetCurrentTimestamp();
	MemoryContext context = CurrentMemoryContext;
	int timeout = join_opt_settings.broadcast_timeout;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, on_timeout);

	/*
	 * A broadcast that feeds another needs no timer, since the other's deadline is
	 * earlier.
	 */
	if (timeout == 0 || get_timeout_active(timer))
	{
		function(argument);
		return;
	}

	timed_out = false;
	enable_timeout_after(timer, Max(timeout - (int) *spent, 1));
	PG_TRY();
	{
		function(argument);
		disable_timeout(timer, false);
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		disable_timeout(timer, false);
		if (!timed_out || geterrcode() != ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		counters_add(&(Counts){{[COUNTER_TIMEOUTS] = 1}});
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("broadcast took longer than join_opt.broadcast_timeout (%d ms)",
					   timeout),
				errhint("Raise join_opt.broadcast_timeout, " SHUFFLE_HINT));
	}
	PG_END_TRY();
	*spent += (double) TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
}
