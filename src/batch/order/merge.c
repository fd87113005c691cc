/*
 * merge.c
 *	  Merges sorted runs of rows, through a heap.
 *
 * The result points into the runs' own batches, so it ends where one of those does.
 */
#include "postgres.h"

#include "batch/order/merge.h"

typedef struct MergeInput
{
	RunReader read;
	void *run;
	Batch *batch;
	int position;
} MergeInput;

struct Merge
{
	const SortKeys *keys;
	MergeInput *inputs;
	MergeInput **heap; /* the inputs that have not ended; the first has the next row */
	int count;
	Batch *result;
};

Merge *
merge_create(const SortKeys *keys, int ncolumns, int max_runs)
{
	Merge *merge = palloc0(sizeof(Merge));

	merge->keys = keys;
	merge->inputs = palloc(max_runs * sizeof(MergeInput));
	merge->heap = (MergeInput **) palloc(max_runs * sizeof(MergeInput *));
	merge->result = batch_create(ncolumns);
	return merge;
}

/* Whether a row of one input comes before the next row of another. */
static inline bool
precedes(const Merge *merge, const MergeInput *a, int position, const MergeInput *b)
{
	int order = sort_keys_compare(merge->keys, a->batch, position, b->batch, b->position);

	return order < 0 || (order == 0 && a < b);
}

/* Which of a place's children in the heap comes first.  It must have one. */
static inline int
first_child(const Merge *merge, int place)
{
	MergeInput **heap = merge->heap;
	int child = 2 * place + 1;

	return child +
		   (child + 1 < merge->count &&
			precedes(merge, heap[child + 1], heap[child + 1]->position, heap[child]));
}

/* Moves the first input down to its place. */
static inline void
sift_down(Merge *merge)
{
	MergeInput **heap = merge->heap;
	MergeInput *input = heap[0];
	int place = 0;

	while (2 * place + 1 < merge->count)
	{
		int child = first_child(merge, place);

		if (precedes(merge, input, input->position, heap[child]))
			break;
		heap[place] = heap[child];
		place = child;
	}
	heap[place] = input;
}

void
merge_add_run(Merge *merge, RunReader read, void *run)
{
	MergeInput *input = &merge->inputs[merge->count];
	int place = merge->count;

	*input = (MergeInput){read, run, read(run), 0};
	if (input->batch == NULL)
		return;
	for (; place > 0 && precedes(merge, input, 0, merge->heap[(place - 1) / 2]);
		 place = (place - 1) / 2)
		merge->heap[place] = merge->heap[(place - 1) / 2];
	merge->heap[place] = input;
	merge->count++;
}

Batch *
merge_next(Merge *merge)
{
	Batch *result = merge->result;
	MergeInput *input;
	const BatchColumn *sources[BATCH_ROWS];
	uint16 positions[BATCH_ROWS];
	int count = 0;

	CHECK_FOR_INTERRUPTS();
	if (merge->count > 0 && merge->heap[0]->position == merge->heap[0]->batch->nrows)
	{
		input = merge->heap[0];
		input->batch = input->read(input->run);
		input->position = 0;
		if (input->batch == NULL)
			merge->heap[0] = merge->heap[--merge->count];
		sift_down(merge);
	}
	if (merge->count == 0)
		return NULL;

	/* Where keys repeat or runs do not overlap, whole batches can be passed on. */
	input = merge->heap[0];
	if (input->position == 0 &&
		(merge->count == 1 || precedes(merge, input, input->batch->nrows - 1,
									   merge->heap[first_child(merge, 0)])))
	{
		input->position = input->batch->nrows;
		return input->batch;
	}

	while (count < BATCH_ROWS)
	{
		input = merge->heap[0];
		sources[count] = input->batch->columns;
		positions[count++] = input->position++;
		if (input->position == input->batch->nrows)
			break;
		sift_down(merge);
	}
	for (int c = 0; c < result->ncolumns; c++)
	{
		BatchColumn column = result->columns[c];

		for (int i = 0; i < count; i++)
			column_set(&column, i, column_value(&sources[i][c], positions[i]));
		result->columns[c] = column;
	}
	result->nrows = count;
	return result;
}
