/*
 * row_triggers.h
 *	  Shows a row trigger of a sharded table that table, and not the row's shard.
 */
#ifndef JOIN_OPT_MANAGED_ROW_TRIGGERS_H
#define JOIN_OPT_MANAGED_ROW_TRIGGERS_H

extern void row_triggers_init(void);

#endif
