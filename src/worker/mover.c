/*
 * mover.c
 *	  The far end of the data channel: the two functions that copy spooled bytes, and
 *	  the guard that keeps the block-moving role to them.
 *
 * Privileges cannot do that, as every role has what PUBLIC has.  The role has this
 * library in its session_preload_libraries, which only a superuser can change.
 */
#include "postgres.h"

#include "base/names.h"
#include "catalog/objectaccess.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "remote/transfer.h"
#include "worker/mover.h"

PG_FUNCTION_INFO_V1(join_opt_fetch_blocks);
PG_FUNCTION_INFO_V1(join_opt_deliver_blocks);

static post_parse_analyze_hook_type next_analyze_hook;
static object_access_hook_type next_access_hook;

static char *
find_prefix(const bytea *argument, SpoolAccess access)
{
	Ticket ticket;

	wire_require(VARSIZE_ANY_EXHDR(argument) == sizeof(Ticket));
	memcpy(&ticket, VARDATA_ANY(argument), sizeof(Ticket));
	return spool_prefix(&ticket, access);
}

/* fetch_blocks(ticket bytea, extents bytea) returns bytea */
Datum
join_opt_fetch_blocks(PG_FUNCTION_ARGS)
{
	char *prefix = find_prefix(PG_GETARG_BYTEA_PP(0), SPOOL_FETCH);
	bytea *packed = PG_GETARG_BYTEA_PP(1);
	List *extents = NIL;
	int64 size = VARHDRSZ;
	bytea *result;
	ListCell *cell;

	wire_unpack((Bytes){VARDATA_ANY(packed), (int) VARSIZE_ANY_EXHDR(packed)},
				extents_wire, (void *) &extents);
	wire_require(extents_size(extents) <= (int64) DATA_CHUNK_BYTES);
	result = palloc(VARHDRSZ + extents_size(extents));
	foreach (cell, extents)
	{
		Extent *extent = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		segment_read(spool_find(prefix, extent->part), extent->offset,
					 (char *) result + size, extent->size);
		size += extent->size;
	}
	SET_VARSIZE(result, size);
	PG_RETURN_BYTEA_P(result);
}

/* deliver_blocks(ticket bytea, blocks bytea, start bigint) returns void */
Datum
join_opt_deliver_blocks(PG_FUNCTION_ARGS)
{
	bytea *blocks = PG_GETARG_BYTEA_PP(1);

	segment_overwrite(spool_find(find_prefix(PG_GETARG_BYTEA_PP(0), SPOOL_DELIVER), 0),
					  PG_GETARG_INT64(2), VARDATA_ANY(blocks), VARSIZE_ANY_EXHDR(blocks));
	PG_RETURN_VOID();
}

static bool
is_mover_session(void)
{
	return MyProcPort != NULL && MyProcPort->user_name != NULL &&
		   strncmp(MyProcPort->user_name, MOVER_ROLE_PREFIX, strlen(MOVER_ROLE_PREFIX)) ==
			   0;
}

static void
refuse(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		errmsg("role \"%s\" may only move blocks for join_opt", MyProcPort->user_name));
}

static void
guard_statement(ParseState *pstate, Query *query, JumbleState *jumble)
{
	if (is_mover_session() && strcmp(pstate->p_sourcetext, FETCH_SQL) != 0 &&
		strcmp(pstate->p_sourcetext, DELIVER_SQL) != 0)
		refuse();
	if (next_analyze_hook)
		next_analyze_hook(pstate, query, jumble);
}

/* The protocol's fast path calls a function with no statement. */
static void
guard_function(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE && is_mover_session())
	{
		FmgrInfo function;

		fmgr_info(object, &function);
		if (function.fn_addr != join_opt_fetch_blocks &&
			function.fn_addr != join_opt_deliver_blocks)
			refuse();
	}
	if (next_access_hook)
		next_access_hook(access, catalog, object, part, arg);
}

void
mover_guard_init(void)
{
	next_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = guard_statement;
	next_access_hook = object_access_hook;
	object_access_hook = guard_function;
}
