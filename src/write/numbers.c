/*
 * numbers.c
 *	  join_opt.next_number(ranges, increment): a sequence's numbers, one for each call.
 *
 * The coordinator has taken them from the sequence.  The array has the first and the last
 * number of each range.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "fmgr.h"
#include "utils/array.h"

#include "protocol/protocol.h"

PG_FUNCTION_INFO_V1(join_opt_next_number);

typedef struct Numbers
{
	Datum *ends;
	int nends;
	int position; /* of the end that the next call is heading for */
	int64 last;
} Numbers;

Datum
join_opt_next_number(PG_FUNCTION_ARGS)
{
	Numbers *numbers = fcinfo->flinfo->fn_extra;

	if (numbers == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		numbers = fcinfo->flinfo->fn_extra = palloc0(sizeof(Numbers));
		deconstruct_array(PG_GETARG_ARRAYTYPE_P_COPY(0), INT8OID, sizeof(int64),
						  FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &numbers->ends, NULL,
						  &numbers->nends);
		MemoryContextSwitchTo(caller);
		wire_require(numbers->nends % 2 == 0);
	}
	wire_require(numbers->position < numbers->nends);
	if (numbers->position % 2 == 0)
		numbers->last = DatumGetInt64(numbers->ends[numbers->position++]);
	else
		wire_require(
			!pg_add_s64_overflow(numbers->last, PG_GETARG_INT64(1), &numbers->last));
	if (numbers->last == DatumGetInt64(numbers->ends[numbers->position]))
		numbers->position++;
	PG_RETURN_INT64(numbers->last);
}
