/*
 * frame.c
 *	  Where each row of a window stands: its partition, its peers and its frame.
 */
#include "postgres.h"

#include "batch/order/frame.h"

#define FRAME_OFFSETS (FRAMEOPTION_START_OFFSET | FRAMEOPTION_END_OFFSET)

/* PostgreSQL's node is left to complain of a bad offset. */
static bool
offset_is_supported(const Node *offset, int options)
{
	const Const *constant = (const Const *) offset;

	return offset == NULL ||
		   (IsA(offset, Const) && !constant->constisnull &&
			((options & FRAMEOPTION_RANGE) ||
			 ((options & FRAMEOPTION_ROWS) && DatumGetInt64(constant->constvalue) >= 0)));
}

bool
frame_is_supported(const WindowAgg *window)
{
	return !(window->frameOptions & FRAMEOPTION_EXCLUSION) &&
		   offset_is_supported(window->startOffset, window->frameOptions) &&
		   offset_is_supported(window->endOffset, window->frameOptions);
}

bool
frame_drops_rows(const WindowAgg *window)
{
	return !(window->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING);
}

bool
frame_has_range_offset(const WindowAgg *window)
{
	return (window->frameOptions & FRAMEOPTION_RANGE) &&
		   (window->frameOptions & FRAME_OFFSETS);
}

void
frames_init(Frames *frames, const WindowAgg *window)
{
	*frames = (Frames){window};
	if (OidIsValid(window->startInRangeFunc))
		fmgr_info(window->startInRangeFunc, &frames->in_range[0]);
	if (OidIsValid(window->endInRangeFunc))
		fmgr_info(window->endInRangeFunc, &frames->in_range[1]);
}

static inline void
note_starts(RowPlace *place, uint8 mark)
{
	if (mark & STARTS_PARTITION)
	{
		place->partition.start = place->row;
		place->dense_rank = 0;
	}
	if (mark & STARTS_PEERS)
	{
		place->peers.start = place->row;
		place->dense_rank++;
	}
}

void
frames_place_batch(Frames *frames, const PartitionNode *node, RowPlace *places)
{
	RowPlace place = frames->next;

	for (int i = 0, count = node->batch->nrows; i < count; i++, place.row++)
	{
		note_starts(&place, node->batch_marks[i]);
		places[i].row = place.row;
		places[i].partition.start = place.partition.start;
		places[i].peers.start = place.peers.start;
		places[i].dense_rank = place.dense_rank;
	}
	frames->next = place;
}

/* ROWS n PRECEDING, or FOLLOWING, counted from that row */
static inline int64
bound_by_rows(const RowPlace *place, int64 row, const Node *offset, bool precedes)
{
	int64 rows = DatumGetInt64(((const Const *) offset)->constvalue);

	if (precedes)
		return row - Min(rows, row - place->partition.start);
	return row + Min(rows, place->partition.end - row);
}

/*
 * Moves a bound of a RANGE frame on from that row.  A frame starts at the first row that
 * is within the start's offset, and ends at the first that is beyond the end's.  A row
 * whose key is NULL is within any offset of its peers, and of no other row.
 */
static int64
bound_by_range(Frames *frames, const RowStore *store, int64 row, bool is_end)
{
	const WindowAgg *window = frames->window;
	const RowPlace *place = &frames->next;
	const Const *offset = (Const *) (is_end ? window->endOffset : window->startOffset);
	bool precedes = window->frameOptions & (is_end ? FRAMEOPTION_END_OFFSET_PRECEDING
												   : FRAMEOPTION_START_OFFSET_PRECEDING);
	int column = window->ordColIdx[0] - 1;
	NullableDatum own = store_value(store, place->row, column);

	if (own.isnull)
		return is_end ? place->peers.end : place->peers.start;
	for (; row < place->partition.end; row++)
	{
		NullableDatum other = store_value(store, row, column);
		bool stops = !window->inRangeNullsFirst;

		if (!other.isnull)
			stops = is_end != DatumGetBool(FunctionCall5Coll(
								  &frames->in_range[is_end], window->inRangeColl,
								  other.value, own.value, offset->constvalue,
								  BoolGetDatum(precedes == window->inRangeAsc),
								  BoolGetDatum(is_end == window->inRangeAsc)));
		batch_release_scratch();
		if (stops)
			break;
	}
	return row;
}

static inline void
find_frame(Frames *frames, const RowStore *store)
{
	const WindowAgg *window = frames->window;
	int options = window->frameOptions;
	bool by_rows = options & FRAMEOPTION_ROWS;
	RowPlace *place = &frames->next;
	RowRange *frame = &place->frame;

	if (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		frame->start = place->partition.start;
	else if (options & FRAMEOPTION_START_CURRENT_ROW)
		frame->start = by_rows ? place->row : place->peers.start;
	else if (by_rows)
		frame->start = bound_by_rows(place, place->row, window->startOffset,
									 options & FRAMEOPTION_START_OFFSET_PRECEDING);
	else
		frame->start = bound_by_range(frames, store, frame->start, false);

	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		frame->end = place->partition.end;
	else if (options & FRAMEOPTION_END_CURRENT_ROW)
		frame->end = by_rows ? place->row + 1 : place->peers.end;
	else if (by_rows)
		frame->end = bound_by_rows(place, place->row + 1, window->endOffset,
								   options & FRAMEOPTION_END_OFFSET_PRECEDING);
	else
		frame->end = frames->range_end =
			bound_by_range(frames, store, frames->range_end, true);
	frame->end = Max(frame->end, frame->start);
}

/* The current memory context is emptied. */
void
frames_place_stored(Frames *frames, const PartitionNode *node, RowPlace *places,
					int count)
{
	RowPlace *place = &frames->next;

	for (int i = 0; i < count; i++, place->row++)
	{
		uint8 mark = node->marks[place->row];

		note_starts(place, mark);
		if (mark & STARTS_PARTITION)
		{
			place->partition.end =
				partitions_next_mark(node, place->row, STARTS_PARTITION);
			place->frame.start = place->row;
			frames->range_end = place->row;
		}
		if (mark & STARTS_PEERS)
			place->peers.end = partitions_next_mark(node, place->row, STARTS_PEERS);
		find_frame(frames, node->store);
		places[i] = *place;
	}
}
