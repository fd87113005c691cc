/*
 * roll.c
 *	  A list whose records leave it when their memory goes, as it does after an error.
 *
 * The executor's structures have no field for an extension.  So what we know of a running
 * query is kept in a roll, where the query or one of its nodes is the owner.
 */
#include "postgres.h"

#include "base/roll.h"

static void
strike_off(void *argument)
{
	const RollEntry *entry = argument;

	*entry->link = entry->next;
	if (entry->next != NULL)
		entry->next->link = entry->link;
}

void *
roll_add(RollEntry **roll, const void *owner, MemoryContext memory, Size size)
{
	RollEntry *entry = MemoryContextAllocZero(memory, size);

	Assert(size >= sizeof(RollEntry));
	*entry = (RollEntry){*roll, roll, owner, {strike_off, entry}};
	if (*roll != NULL)
		(*roll)->link = &entry->next;
	*roll = entry;
	MemoryContextRegisterResetCallback(memory, &entry->on_end);
	return entry;
}

void *
roll_find(RollEntry *roll, const void *owner)
{
	while (roll != NULL && roll->owner != owner)
		roll = roll->next;
	return roll;
}
