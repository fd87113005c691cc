/*
 * join.h
 *	  The state of a batch hash join, shared by the files that make it up.
 *
 * The outer child is the probe side and the inner child the build side.  Each starts with
 * the keys, and the scan tuple is the probe columns followed by the build columns.
 */
#ifndef JOIN_OPT_BATCH_JOIN_H
#define JOIN_OPT_BATCH_JOIN_H

#include "batch/expr.h"
#include "batch/keys.h"
#include "batch/node.h"
#include "batch/spill.h"

/* The items of custom_private.  The join qual is custom_exprs. */
typedef enum JoinPrivate
{
	JOIN_PRIVATE_RULES,
	JOIN_PRIVATE_OPERATORS,
	JOIN_PRIVATE_COLLATIONS
} JoinPrivate;

/* Every join type is a combination of these rules. */
#define EMIT_MATCHES 0x01
#define EMIT_LONE_PROBE 0x02 /* probe rows that have no match */
#define EMIT_LONE_BUILD 0x04 /* build rows that have no match */
#define MATCH_PROBE_ONCE 0x08
#define MATCH_BUILD_ONCE 0x10

typedef enum JoinPhase
{
	PHASE_START,
	PHASE_NEXT_PROBE,
	PHASE_MATCH,
	PHASE_LONE_BUILD,
	PHASE_NEXT_TABLE,
	PHASE_DONE
} JoinPhase;

/* One side, read from its child or, once the join has spilled, from a file. */
typedef struct JoinInput
{
	BatchSource *source;
	BatchLayout layout;
	BatchSpill *spill;
	BatchFile file;

	/* The current batch */
	Batch *batch;
	BatchRows rows; /* those yet to be dealt with */
	uint16 positions[BATCH_ROWS];
	uint32 hashes[BATCH_ROWS];
} JoinInput;

typedef struct BatchJoin
{
	BatchNode node;
	int rules;
	JoinPhase phase;
	BatchKeys *keys;
	BatchTable *table;
	dsa_area *area; /* if the processes of a parallel plan share the table */
	JoinInput inputs[BATCH_SIDES];

	uint64 dictionary; /* for the values of a small table, or 0 */
	List *sieves;	   /* that scans on the probe side have taken */

	/* Probing */
	BatchPairs candidates; /* for each probe row, the next row of its chain */
	int depth;			   /* how far to follow the chains in the next round */
	BatchPairs pairs;
	bool matched[BATCH_ROWS]; /* for each row of the probe batch */
	BatchRowId cursor;		  /* of the search for lone build rows */

	/* Output */
	BatchFilter *filter;
	Bitmapset *filter_columns;
	Bitmapset *output_columns;
	Batch *buffers;
	Batch *result; /* points at the buffers or at the probe batch */

	/* Spilling */
	bool resident; /* the table holds the whole build side */
	bool spilled;
	List *tasks;		  /* partitions that wait for their turn */
	bool partial;		  /* more of this partition's build rows are to come */
	BufFile *matched_in;  /* matched[] of every probe batch, from the last pass */
	BufFile *matched_out; /* and for the next */
} BatchJoin;

/* join_build.c */
extern bool batch_join_read(BatchJoin *join, BatchSide side);
extern void batch_join_first_table(BatchJoin *join);
extern bool batch_join_next_table(BatchJoin *join);
extern void batch_join_load_matched(BatchJoin *join);
extern void batch_join_save_matched(BatchJoin *join);
extern void batch_join_close_files(BatchJoin *join);

/* join_sieve.c */
extern void batch_join_offer_sieves(BatchJoin *join, List *operators, List *collations);
extern void batch_join_fill_sieves(BatchJoin *join);
extern void batch_join_clear_sieves(BatchJoin *join);

/* join_shared.c */
extern Size batch_join_estimate_shared(CustomScanState *node, ParallelContext *context);
extern void batch_join_initialize_shared(CustomScanState *node, ParallelContext *context,
										 void *shared);
extern void batch_join_attach_shared(CustomScanState *node, shm_toc *toc, void *shared);
extern void batch_join_leave_shared(CustomScanState *node);

/* Returns false if the table is now that of another process, and needs no building. */
extern bool batch_join_claim_table(BatchJoin *join);
extern void batch_join_release_table(BatchJoin *join);

/* join_probe.c; each returns NULL if it found nothing to emit */
extern void batch_join_start_probe(BatchJoin *join);
extern Batch *batch_join_match(BatchJoin *join);
extern Batch *batch_join_lone_probe(BatchJoin *join);
extern Batch *batch_join_lone_build(BatchJoin *join);

#endif
