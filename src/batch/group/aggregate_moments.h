/*
 * aggregate_moments.h
 *	  The transitions of the statistical aggregates of floats, in line.
 *
 * The state is PostgreSQL's own array of a count, sums, and sums of squared deviations.
 * The operations are its own too, and in its order, so that they round alike.  These
 * functions decline a row, and change nothing, if it is a group's first or makes a sum
 * infinite or NaN: there PostgreSQL has special cases and errors.
 */
#ifndef JOIN_OPT_BATCH_AGGREGATE_MOMENTS_H
#define JOIN_OPT_BATCH_AGGREGATE_MOMENTS_H

#include <math.h>

typedef struct Moments
{
	double count;
	double sum_x;
	double squares_x;
} Moments;

typedef struct PairMoments
{
	Moments x;
	double sum_y;
	double squares_y;
	double products;
} PairMoments;

static inline bool
moments_add(Moments *state, double x)
{
	Moments next = {state->count + 1, state->sum_x + x, state->squares_x};
	double deviation = x * next.count - next.sum_x;

	next.squares_x += deviation * deviation / (next.count * state->count);
	if (state->count == 0 || !isfinite(next.sum_x) || !isfinite(next.squares_x))
		return false;
	*state = next;
	return true;
}

static inline bool
moments_add_pair(PairMoments *state, double y, double x)
{
	PairMoments next = *state;
	double count = ++next.x.count;
	double scale = 1.0 / (count * state->x.count);
	double deviation_x = x * count - (next.x.sum_x += x);
	double deviation_y = y * count - (next.sum_y += y);

	next.x.squares_x += deviation_x * deviation_x * scale;
	next.squares_y += deviation_y * deviation_y * scale;
	next.products += deviation_x * deviation_y * scale;
	if (state->x.count == 0 || !isfinite(next.x.sum_x + next.x.squares_x + next.sum_y +
										 next.squares_y + next.products))
		return false;
	*state = next;
	return true;
}

#endif
