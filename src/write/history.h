/*
 * history.h
 *	  Which of this transaction's commands have written to which of a worker's tables.
 */
#ifndef JOIN_OPT_WRITE_HISTORY_H
#define JOIN_OPT_WRITE_HISTORY_H

#include "commit/participants.h"

/* The coordinator's command is about to write through the foreign table, or it may. */
extern void history_note(const Participant *participant, Oid table, CommandId command);

/* Returns the foreign tables that this command or a later one may have written to. */
extern List *history_tables_since(const Participant *participant, CommandId command);

/* May an earlier command have written to any of them? */
extern bool history_precedes(const Participant *participant, CommandId command);

#endif
