/*
 * kernel.c
 *	  Finds a function's kernel, and applies it to the columns of its arguments.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/datum.h"

#include "batch/function/kernel.h"

static const KernelEntry no_entry = {.is_costly = true};

const KernelEntry *
kernel_find(Oid function)
{
	static const KernelEntry *const tables[] = {
		kernel_number_entries, kernel_numeric_entries, kernel_date_entries,
		kernel_text_entries, kernel_pattern_entries};

	for (Size i = 0; i < lengthof(tables); i++)
	{
		for (const KernelEntry *entry = tables[i]; OidIsValid(entry->function); entry++)
		{
			if (entry->function == function)
				return batch_function_is_executable(function) ? entry : &no_entry;
		}
	}
	return &no_entry;
}

bool
kernel_constant(List *arguments, int index, Datum *value)
{
	const Const *constant = (Const *) batch_expr_unlabel(list_nth(arguments, index));

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	*value = constant->constvalue;
	return true;
}

static List *
arguments_of(Expr *call)
{
	return IsA(call, FuncExpr) ? ((FuncExpr *) call)->args : ((OpExpr *) call)->args;
}

static void
choose_entry(BatchKernel *kernel, List *arguments)
{
	const KernelEntry *entry = kernel_find(kernel->call->flinfo->fn_oid);
	int right = list_length(arguments) > 1;

	kernel->entry = &no_entry;
	if (entry == &no_entry)
		return;

	Assert(kernel->call->flinfo->fn_strict);
	kernel->operation = (Operation){
		.variant = entry->variant,
		.left_length = get_typlen(exprType(linitial(arguments))),
		.right_length = get_typlen(exprType(list_nth(arguments, right))),
		.result_length = kernel->type.length,
	};
	if (entry->prepare != NULL && !entry->prepare(kernel, arguments))
		return;

	kernel->entry = entry;
	for (int i = 0; entry->whole != NULL && i <= right; i++)
	{
		if (getBaseType(exprType(list_nth(arguments, i))) == NUMERICOID)
			kernel->views[i] = kernel_view_create(list_nth(arguments, i));
	}
}

BatchKernel *
kernel_create(Expr *call, ScanState *node)
{
	Oid function =
		IsA(call, FuncExpr) ? ((FuncExpr *) call)->funcid : ((OpExpr *) call)->opfuncid;
	int nargs = list_length(arguments_of(call));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	BatchKernel *kernel;

	if (!batch_function_is_executable(function) || nargs > FUNC_MAX_ARGS)
		return NULL;
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) call, info);
	if (info->fn_retset || pgstat_track_functions > info->fn_stats)
		return NULL;
	InvokeFunctionExecuteHook(function);

	kernel = palloc0(sizeof(BatchKernel));
	kernel->call = palloc0(SizeForFunctionCallInfo(nargs));
	InitFunctionCallInfoData(*kernel->call, info, (short) nargs,
							 exprInputCollation((Node *) call), NULL, NULL);
	kernel->econtext = node->ps.ps_ExprContext;
	kernel->arguments = (const BatchColumn **) palloc(nargs * sizeof(BatchColumn *));
	get_typlenbyval(exprType((Node *) call), &kernel->type.length,
					&kernel->type.by_value);
	batch_column_init(&kernel->result);
	choose_entry(kernel, arguments_of(call));
	return kernel;
}

/* The function may leave much garbage, so it runs in a context that each row resets. */
Size
kernel_call_row(BatchKernel *kernel, int row)
{
	FunctionCallInfo call = kernel->call;
	MemoryContext caller = MemoryContextSwitchTo(kernel->econtext->ecxt_per_tuple_memory);
	Datum value;

	CHECK_FOR_INTERRUPTS();
	batch_release_scratch();
	for (int i = 0; i < call->nargs; i++)
		call->args[i] = (NullableDatum){kernel->arguments[i]->values[row],
										kernel->arguments[i]->isnull[row]};
	call->isnull = false;
	value = FunctionCallInvoke(call);
	MemoryContextSwitchTo(caller);

	kernel->result.values[row] = call->isnull ? 0 : value;
	kernel->result.isnull[row] = call->isnull;
	kernel->result.has_nulls |= call->isnull;
	if (call->isnull || kernel->type.by_value)
		return 0;
	kernel->result.values[row] = datumCopy(value, false, kernel->type.length);
	return batch_value_size(kernel->result.values[row], kernel->type);
}

static int
call_each_row(BatchKernel *kernel, int count)
{
	Size bytes = 0;

	for (int i = 0; i < count; i++)
	{
		kernel->result.values[i] = 0;
		if (!kernel->result.isnull[i])
			bytes += kernel_call_row(kernel, i);
		if (bytes > BATCH_BYTES)
			return i + 1;
	}
	return count;
}

/* A strict function's result is NULL wherever an argument is. */
static void
start_result(BatchKernel *kernel, int count)
{
	BatchColumn *result = &kernel->result;

	result->is_scaled = false;
	result->has_nulls = false;
	memset(result->isnull, false, count);
	for (int i = 0; kernel->call->flinfo->fn_strict && i < kernel->call->nargs; i++)
	{
		if (kernel->arguments[i]->has_nulls)
			batch_column_merge_nulls(result, result, kernel->arguments[i], count);
	}
}

static bool
apply_whole(BatchKernel *kernel, int count)
{
	const BatchColumn *sides[2] = {NULL, NULL};
	int nsides = Min(kernel->call->nargs, 2);

	for (int i = 0; i < nsides; i++)
	{
		sides[i] = kernel->arguments[i];
		if (kernel->views[i] != NULL)
			sides[i] = kernel_view_read(kernel->views[i], sides[i], count);
		if (sides[i] == NULL)
			return false;
	}
	if (!kernel->entry->whole(kernel, sides[0], sides[nsides > 1], count))
		return false;
	batch_column_zero_nulls(&kernel->result, count);
	return true;
}

const BatchColumn *
kernel_apply(BatchKernel *kernel, int *count)
{
	start_result(kernel, *count);
	if (kernel->entry->whole != NULL && apply_whole(kernel, *count))
		return &kernel->result;

	kernel->result.is_scaled = false;
	for (int i = 0; i < kernel->call->nargs; i++)
		kernel->arguments[i] = batch_expr_unscale(kernel->arguments[i], *count);
	*count = (kernel->entry->loop ? kernel->entry->loop : call_each_row)(kernel, *count);
	return &kernel->result;
}

static const BatchColumn *
evaluate_call(BatchExpr *expr, BatchRows *rows)
{
	BatchKernel *kernel = expr->own;
	ListCell *cell;

	foreach (cell, expr->operands)
		kernel->arguments[foreach_current_index(cell)] =
			batch_expr_eval(lfirst(cell), rows);
	return kernel_apply(kernel, &rows->count);
}

bool
batch_call_init(BatchExpr *expr, Expr *source)
{
	BatchKernel *kernel;
	ListCell *cell;

	if (!IsA(source, OpExpr) && !IsA(source, FuncExpr))
		return false;
	kernel = kernel_create(source, expr->node);
	if (kernel == NULL)
		return false;

	expr->own = kernel;
	expr->evaluate = evaluate_call;
	expr->is_costly = kernel->entry->is_costly;
	foreach (cell, arguments_of(source))
		(void) batch_expr_add_operand(expr, lfirst(cell), true);
	return true;
}
