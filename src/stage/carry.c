/*
 * carry.c
 *	  Lets an INSERT's RETURNING and DO UPDATE read columns of its source.
 *
 * SQL shows them only the table's own columns.  But an INSERT deals with one row of its
 * source before it fetches the next.  So the source passes each such value to
 * join_opt.carry(column, value), and join_opt.carried(column, NULL::type) returns it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "base/wire.h"

PG_FUNCTION_INFO_V1(join_opt_carry);
PG_FUNCTION_INFO_V1(join_opt_carried);

/* It belongs to one call of carry(), and ends with that call's statement. */
typedef struct Carried
{
	MemoryContextCallback on_end;
	int column;
	Oid type;
	int16 length;
	bool by_value;
	NullableDatum last;
} Carried;

static const Carried *carried[MaxTupleAttributeNumber + 1];

static int
column_argument(FunctionCallInfo fcinfo)
{
	wire_require(!PG_ARGISNULL(0) && PG_GETARG_UINT32(0) < lengthof(carried));
	return PG_GETARG_INT32(0);
}

static void
forget(void *argument)
{
	const Carried *own = argument;

	if (carried[own->column] == own)
		carried[own->column] = NULL;
}

static Carried *
start_carrying(FunctionCallInfo fcinfo)
{
	Carried *own = palloc(sizeof(Carried));

	*own = (Carried){{forget, own},
					 column_argument(fcinfo),
					 get_fn_expr_argtype(fcinfo->flinfo, 1),
					 .last.isnull = true};
	get_typlenbyval(own->type, &own->length, &own->by_value);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &own->on_end);
	return own;
}

Datum
join_opt_carry(PG_FUNCTION_ARGS)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Carried *own = fcinfo->flinfo->fn_extra;
	NullableDatum next = fcinfo->args[1];

	if (own == NULL)
		own = fcinfo->flinfo->fn_extra = start_carrying(fcinfo);
	if (!next.isnull)
		next.value = datumCopy(next.value, own->by_value, own->length);
	if (!own->last.isnull && !own->by_value)
		pfree(DatumGetPointer(own->last.value));
	own->last = next;
	carried[own->column] = own;
	MemoryContextSwitchTo(caller);
	PG_RETURN_BOOL(true);
}

Datum
join_opt_carried(PG_FUNCTION_ARGS)
{
	const Carried *value = carried[column_argument(fcinfo)];

	wire_require(value != NULL && value->type != RECORDOID &&
				 value->type == get_fn_expr_rettype(fcinfo->flinfo));
	if (value->last.isnull)
		PG_RETURN_NULL();
	return datumCopy(value->last.value, value->by_value, value->length);
}
