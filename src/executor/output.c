/*
 * output.c
 *	  What the producers of an exchange wrote, and where it lies.
 */
#include "postgres.h"

#include "executor/run.h"

Output *
output_create(int worker, List *buckets)
{
	Output *output = palloc0(sizeof(Output));

	output->worker = worker;
	output->buckets = buckets;
	output->segments = palloc0(list_length(buckets) * sizeof(List *));
	return output;
}

Output *
output_of_spool(int worker, const Spool *spool, const StageReport *report)
{
	Output *output = output_create(worker, report->buckets);

	output->keys = report->keys;
	for (int bucket = 0; bucket < spool->nparts; bucket++)
		output->segments[bucket] = list_make1(spool_segment(spool, bucket));
	return output;
}

BucketSize
outputs_bucket_size(List *outputs, int bucket)
{
	BucketSize total = {0};
	ListCell *cell;

	foreach (cell, outputs)
		bucket_size_add(&total, output_bucket((Output *) lfirst(cell), bucket));
	return total;
}

BucketSize
outputs_size(List *outputs)
{
	BucketSize total = {0};
	ListCell *cell;

	foreach (cell, outputs)
	{
		ListCell *bucket;

		foreach (bucket, ((Output *) lfirst(cell))->buckets)
			bucket_size_add(&total, lfirst(bucket));
	}
	return total;
}

void
outputs_release(Run *run, List *outputs)
{
	ListCell *cell;

	foreach (cell, outputs)
		channel_release_later(run, ((Output *) lfirst(cell))->worker,
							  ((Output *) lfirst(cell))->spool.id);
}
