/*
 * output.c
 *	  What the producers of an exchange wrote, and where it lies.
 */
#include "postgres.h"

#include "stage/output.h"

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

Output *
output_of_reply(int worker, const Reply *reply, int nbuckets)
{
	Output *output = output_create(worker, reply->stage.buckets);
	int64 offset = 0;

	wire_require(list_length(output->buckets) == nbuckets);
	output->keys = reply->stage.keys;
	output->large_filter = reply->stage.filter;
	output->large_filter_size = reply->stage.filter_size;
	output->spool = reply->spool;
	if (reply->stage.is_one_file)
	{
		output->offsets = palloc0(nbuckets * sizeof(int64));
		for (int bucket = 1; bucket < nbuckets; bucket++)
			output->offsets[bucket] = output->offsets[bucket - 1] +
									  output_bucket(output, bucket - 1)->stored_bytes;
	}
	if (output->spool.id != 0)
		return output;

	for (int bucket = 0; bucket < nbuckets; bucket++)
	{
		Segment *segment = palloc0(sizeof(Segment));

		segment->size = output_bucket(output, bucket)->stored_bytes;
		wire_require(segment->size <= reply->stage.blocks.size - offset);
		segment->data = reply->stage.blocks.data + offset;
		offset += segment->size;
		output->segments[bucket] = list_make1(segment);
	}
	return output;
}

List *
output_add_extent(const Output *output, int bucket, List *extents)
{
	Extent extent = {output->spool.id, bucket, 0,
					 output_bucket(output, bucket)->stored_bytes};

	if (output->offsets != NULL)
	{
		extent.part = 0;
		extent.offset = output->offsets[bucket];
	}
	return extents_append(extents, extent);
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
