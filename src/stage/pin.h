/*
 * pin.h
 *	  Hides a statement's changes on a worker from the same statement's reads.
 */
#ifndef JOIN_OPT_STAGE_PIN_H
#define JOIN_OPT_STAGE_PIN_H

/* In front of a cursor's query, this has it read as of that command. */
#define PIN_COMMENT "/* join_opt as of %u */"

extern void pin_init(void);

/*
 * From here on, reads see the transaction as it is now, unless they are pinned already.
 */
extern void pin_reads(void);
extern void pin_release(void);

/*
 * Pushes the snapshot for a read as of this command, at the latest.  The caller pops it.
 */
extern void pin_push_snapshot(CommandId latest);

#endif
