/*
 * spill.h
 *	  Rows in temporary files, partitioned by hash.
 */
#ifndef JOIN_OPT_BATCH_SPILL_H
#define JOIN_OPT_BATCH_SPILL_H

#include "storage/buffile.h"

#include "batch/batch.h"

#define BATCH_MAX_PARTITIONS 32

/* Writes and reads files of one layout.  It reads one file at a time. */
typedef struct BatchSpill BatchSpill;

/* A zeroed one is empty; the file itself is made by the first write. */
typedef struct BatchFile
{
	BufFile *file;
	uint32 hash; /* of the first row, if written through partitions */
	bool mixed;	 /* other rows have other hashes, so partitioning can split them */
} BatchFile;

typedef struct BatchPartitions
{
	int count;
	int level; /* each level divides the hashes in an unrelated way */
	BatchFile files[BATCH_MAX_PARTITIONS];
} BatchPartitions;

/* Adds all that it writes to *written.  A scaled column is read back scaled. */
extern BatchSpill *batch_spill_create(BatchLayout layout, int64 *written);
extern void batch_spill_write(BatchSpill *spill, BatchFile *file, const BatchRows *rows);

/* Each pass over a file returns the same batches. */
extern void batch_spill_rewind(BatchSpill *spill, BatchFile *file);
extern Batch *batch_spill_read(BatchSpill *spill);
extern void batch_file_close(BatchFile *file);

extern void batch_partitions_init(BatchPartitions *partitions, int level);
extern int batch_partition_of(const BatchPartitions *partitions, uint32 hash);
extern void batch_spill_partition(BatchSpill *spill, BatchPartitions *partitions,
								  const BatchRows *rows, const uint32 *hashes);

/* These two raise an error where BufFile's own functions return one. */
extern void batch_buffile_rewind(BufFile *file);
extern void batch_buffile_read(BufFile *file, void *data, Size size);

#endif
