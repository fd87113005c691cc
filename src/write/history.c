/*
 * history.c
 *	  Which of this transaction's commands have written to which of a worker's tables.
 *
 * A snapshot hides its own command and the later ones.  This tells, without a round trip,
 * whether a worker has anything that a given snapshot must not show.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/roll.h"
#include "write/history.h"

/* One for each participant, which is its owner, and foreign table. */
typedef struct Trace
{
	RollEntry entry;
	Oid table;
	CommandId first;
	CommandId last;
	uint64 writes;		/* the participant's, when the last command came */
	CommandId past_end; /* is beyond those before it that did write */
} Trace;

static RollEntry *traces = NULL;

/* An UPDATE comes to each shard as it starts, and may change nothing there. */
static CommandId
end_of(const Trace *trace)
{
	const Participant *participant = trace->entry.owner;

	return participant->writes != trace->writes ? trace->last + 1 : trace->past_end;
}

static Trace *
trace_of(const Participant *participant, Oid table, CommandId command)
{
	Trace *trace;

	foreach_record (Trace, known, traces)
		if (known->entry.owner == participant && known->table == table)
			return known;
	trace = roll_add(&traces, participant, TopTransactionContext, sizeof(Trace));
	*trace = (Trace){trace->entry, table, command, command, participant->writes};
	return trace;
}

/* The commands come out of order if a trigger writes before its statement does. */
void
history_note(const Participant *participant, Oid table, CommandId command)
{
	Trace *trace = trace_of(participant, table, command);

	trace->first = Min(trace->first, command);
	if (command <= trace->last)
		return;
	trace->past_end = end_of(trace);
	trace->last = command;
	trace->writes = participant->writes;
}

List *
history_tables_since(const Participant *participant, CommandId command)
{
	List *tables = NIL;

	foreach_record (Trace, trace, traces)
		if (trace->entry.owner == participant && end_of(trace) > command)
			tables = lappend_oid(tables, trace->table);
	return tables;
}

bool
history_precedes(const Participant *participant, CommandId command)
{
	foreach_record (Trace, trace, traces)
		if (trace->entry.owner == participant && trace->first < command)
			return true;
	return false;
}
