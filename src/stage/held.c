/*
 * held.c
 *	  The spools that a worker keeps between requests, by number.
 *
 * They live in the memory of the current (sub)transaction, which postgres_fdw ends
 * when the coordinator's does.  A number means nothing to any other backend.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "base/roll.h"
#include "stage/held.h"

typedef struct HeldSpool
{
	RollEntry entry;
	int id;
	Spool *spool;
} HeldSpool;

static RollEntry *held_spools = NULL;
static int last_id = 0;

Spool *
held_create(int nparts, int64 memory_limit)
{
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
	Spool *spool = spool_create(nparts, memory_limit);

	MemoryContextSwitchTo(caller);
	return spool;
}

Spool *
held_create_inbox(int64 size)
{
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
	Spool *spool = spool_create_inbox(size);

	MemoryContextSwitchTo(caller);
	return spool;
}

SpoolHandle
held_add(Spool *spool)
{
	HeldSpool *held = roll_add(&held_spools, spool, spool->context, sizeof(HeldSpool));

	last_id = last_id % PG_INT32_MAX + 1;
	held->id = last_id;
	held->spool = spool;
	return (SpoolHandle){held->id, spool->ticket};
}

static Spool *
find_spool(int id)
{
	foreach_record (HeldSpool, held, held_spools)
		if (held->id == id)
			return held->spool;
	return NULL;
}

Spool *
held_spool(int id, int part)
{
	Spool *spool = find_spool(id);

	if (spool == NULL || part >= spool->nparts)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("spooled rows are gone from this session"),
			errhint("A connection pooler must keep a transaction on one connection."));
	return spool;
}

/* The spool may be gone already, if a savepoint was rolled back. */
void
held_release(int id)
{
	Spool *spool = find_spool(id);

	if (spool != NULL)
		spool_free(spool);
}

List *
held_segments(const StageInput *input)
{
	Segment *inline_bytes = palloc(sizeof(Segment));
	List *segments = list_make1(inline_bytes);
	ListCell *cell;

	*inline_bytes = (Segment){.data = input->blocks.data, .size = input->blocks.size};
	foreach (cell, input->extents)
	{
		Extent *extent = lfirst(cell);
		Segment *part =
			spool_segment(held_spool(extent->spool, extent->part), extent->part);

		segments = lappend(segments, segment_slice(part, extent->offset, extent->size));
	}
	return list_concat(segments, input->segments);
}
