/*
 * pin.c
 *	  Hides a statement's changes on a worker from the same statement's reads.
 *
 * All parts of a statement see the same rows, even if one of them is a CTE that writes.
 * But on a worker each part is a command of its own, which would see the earlier ones.
 * So the first change notes the command that it is, and the stages and postgres_fdw's
 * cursors that follow read as of that command.  Triggers and constraints are not pinned.
 *
 * The note is a local setting, so that an error takes it back with the change.  A single
 * stage or cursor can also name a command of its own; see write/as_of.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/portal.h"
#include "utils/snapmgr.h"

#include "stage/pin.h"

#define PIN_SETTING "join_opt.pinned_command"
#define UNPINNED (-1)

static int pinned_command = UNPINNED;
static ProcessUtility_hook_type next_utility_hook;

static void
set_pin(int command)
{
	(void) set_config_option(PIN_SETTING, psprintf("%d", command), PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

void
pin_reads(void)
{
	if (pinned_command == UNPINNED)
		set_pin((int) GetCurrentCommandId(false));
}

void
pin_release(void)
{
	set_pin(UNPINNED);
}

void
pin_push_snapshot(CommandId latest)
{
	Snapshot snapshot;

	PushCopiedSnapshot(GetActiveSnapshot());
	snapshot = GetActiveSnapshot();
	snapshot->curcid = Min(snapshot->curcid, latest);
	if (pinned_command != UNPINNED)
		snapshot->curcid = Min(snapshot->curcid, (CommandId) pinned_command);
}

/* A cursor's query may begin with several comments that name a command. */
static CommandId
earliest_named(const char *text)
{
	CommandId earliest = InvalidCommandId;
	CommandId command;
	int length = 0;

	(void) sscanf(text, "DECLARE %*s CURSOR FOR%n", &length);
	while (length > 0)
	{
		text += length;
		length = 0;
		/* NOLINTNEXTLINE(cert-err34-c): any number is harmless */
		if (sscanf(text, " " PIN_COMMENT "%n", &command, &length) == 1)
			earliest = Min(earliest, command);
	}
	return earliest;
}

static void
on_utility(PlannedStmt *statement, const char *text, bool is_read_only,
		   ProcessUtilityContext context, ParamListInfo parameters,
		   QueryEnvironment *environment, DestReceiver *receiver,
		   QueryCompletion *completion)
{
	CommandId latest = InvalidCommandId;
	Portal cursor;
	bool is_pinned = context == PROCESS_UTILITY_TOPLEVEL &&
					 IsA(statement->utilityStmt, DeclareCursorStmt);

	if (is_pinned)
	{
		latest = earliest_named(text);
		is_pinned = latest != InvalidCommandId || pinned_command != UNPINNED;
	}
	if (is_pinned)
		pin_push_snapshot(latest);
	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		statement, text, is_read_only, context, parameters, environment, receiver,
		completion);
	if (!is_pinned)
		return;

	/* FOR UPDATE then skips a row that has changed since, and does not fail on it. */
	cursor = GetPortalByName(((DeclareCursorStmt *) statement->utilityStmt)->portalname);
	cursor->queryDesc->estate->es_output_cid = GetActiveSnapshot()->curcid;
	PopActiveSnapshot();
}

void
pin_init(void)
{
	DefineCustomIntVariable(PIN_SETTING, "Internal.", NULL, &pinned_command, UNPINNED,
							UNPINNED, PG_INT32_MAX, PGC_USERSET,
							GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
							NULL, NULL, NULL);
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
