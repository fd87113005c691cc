/*
 * roll.h
 *	  A list whose records leave it when their memory goes, as it does after an error.
 */
#ifndef JOIN_OPT_ROLL_H
#define JOIN_OPT_ROLL_H

/* The first member of each record.  A roll is a pointer to its newest one, or NULL. */
typedef struct RollEntry
{
	struct RollEntry *next;
	struct RollEntry **link; /* the pointer that leads here */
	const void *owner;
	MemoryContextCallback on_end;
} RollEntry;

/* Returns a record of this size in that memory, zeroed after its entry. */
extern void *roll_add(RollEntry **roll, const void *owner, MemoryContext memory,
					  Size size);

/* Returns the owner's newest record, or NULL. */
extern void *roll_find(RollEntry *roll, const void *owner);

#define foreach_record(Type, record, roll)                                               \
	for (Type *record = (Type *) (roll); (record) != NULL;                               \
		 (record) = (Type *) ((const RollEntry *) (record))->next)

#endif
