/*
 * victim.c
 *	  Turns the watcher's cancel into error 40P01, on which applications retry.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "commit/signs.h"
#include "commit/victim.h"

static void
explain_cancel(void *unused)
{
	if (geterrcode() != ERRCODE_QUERY_CANCELED || !sign_is_seized(SIGN_VICTIM, MyProcPid))
		return;
	errcode(ERRCODE_T_R_DEADLOCK_DETECTED);
	errmsg("deadlock detected");
	errdetail(
		"This transaction and others were waiting for each other on different servers.");
	errhint("Run the transaction again.");
}

void
victim_enter(ErrorContextCallback *frame)
{
	*frame = (ErrorContextCallback){.previous = error_context_stack,
									.callback = explain_cancel};
	error_context_stack = frame;
}

void
victim_leave(const ErrorContextCallback *frame)
{
	Assert(error_context_stack == frame);
	error_context_stack = frame->previous;
}
