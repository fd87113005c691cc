/*
 * frame.h
 *	  Where each row of a window stands: its partition, its peers and its frame.
 */
#ifndef JOIN_OPT_BATCH_FRAME_H
#define JOIN_OPT_BATCH_FRAME_H

#include "batch/order/partitions.h"

/* The rows from start up to, but without, end */
typedef struct RowRange
{
	int64 start;
	int64 end;
} RowRange;

/* Rows are numbered as in the store.  Without a store, only the starts are known. */
typedef struct RowPlace
{
	int64 row;
	RowRange partition;
	RowRange peers;
	RowRange frame;
	int64 dense_rank;
} RowPlace;

typedef struct Frames
{
	const WindowAgg *window;
	FmgrInfo in_range[2]; /* for the frame's start and its end */
	RowPlace next;		  /* the row that is to come, with what held for the last */
	int64 range_end;	  /* how far the search for a RANGE frame's end has come */
} Frames;

extern bool frame_is_supported(const WindowAgg *window);

/* Whether a frame's start moves within a partition */
extern bool frame_drops_rows(const WindowAgg *window);

/* Whether finding the frames calls a function, which may fail */
extern bool frame_has_range_offset(const WindowAgg *window);

extern void frames_init(Frames *frames, const WindowAgg *window);

/* Each finds the places of the next rows: those of the batch, or some of the store. */
extern void frames_place_batch(Frames *frames, const PartitionNode *node,
							   RowPlace *places);
extern void frames_place_stored(Frames *frames, const PartitionNode *node,
								RowPlace *places, int count);

#endif
