/*
 * output.h
 *	  What the producers of an exchange wrote, and where it lies.
 */
#ifndef JOIN_OPT_STAGE_OUTPUT_H
#define JOIN_OPT_STAGE_OUTPUT_H

#include "protocol/protocol.h"

/* What one producer wrote into an exchange. */
typedef struct Output
{
	int worker;		   /* or COORDINATOR */
	List *buckets;	   /* of BucketSize */
	SpoolHandle spool; /* on the worker, unless the rows came inline */
	int64 *offsets;	   /* by bucket, if they all share the spool's one part */
	List **segments;   /* by bucket: the copy on the coordinator, if there is one */
	KeySummary keys;
	SpoolHandle large_filter;
	int64 large_filter_size;
} Output;

#define output_bucket(output, index) ((BucketSize *) list_nth((output)->buckets, index))

extern Output *output_create(int worker, List *buckets);

/* Describes the rows that a writer has left in a spool on the coordinator. */
extern Output *output_of_spool(int worker, const Spool *spool, const StageReport *report);

/* Describes the rows that a worker's stage has spooled there, or sent inline. */
extern Output *output_of_reply(int worker, const Reply *reply, int nbuckets);

/* Appends the place of a bucket in the output's spool to a list of Extents. */
extern List *output_add_extent(const Output *output, int bucket, List *extents);

extern BucketSize outputs_size(List *outputs);
extern BucketSize outputs_bucket_size(List *outputs, int bucket);

#endif
