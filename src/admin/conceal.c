/*
 * conceal.c
 *	  Keeps a statement whose text holds a password out of the log and pg_stat_activity.
 *
 * PostgreSQL adds the statement to each error that it logs, and a caller's statement to
 * the error's context.  Such an error can come after our function has returned, from
 * the commit for example, so the text stays concealed until the next statement begins.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "admin/conceal.h"

static emit_log_hook_type next_log_hook;

/* When the concealed statement began, or 0 if there has been none. */
static TimestampTz concealed = 0;

static void
filter_message(ErrorData *message)
{
	if (GetCurrentStatementStartTimestamp() == concealed)
	{
		/*
		 * The report of a slow statement quotes it in the message itself, which is why it
		 * has hide_stmt set.  Such a report is dropped whole.
		 */
		if (message->elevel == LOG && message->hide_stmt)
		{
			message->output_to_server = false;
			return;
		}
		message->hide_stmt = true;
		message->hide_ctx = true;
	}
	if (next_log_hook)
		next_log_hook(message);
}

void
admin_conceal_statement(void)
{
	/* Any other role could use this to cover its tracks. */
	Assert(superuser());

	if (concealed == 0)
	{
		next_log_hook = emit_log_hook;
		emit_log_hook = filter_message;
	}
	concealed = GetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, "/* a call of join_opt, with a password */");
}
