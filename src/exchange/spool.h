/*
 * spool.h
 *	  Bytes that wait to be read: in memory while they are few, else in temporary
 *	  files, one for each part.
 *
 * A spool ends with the memory context that it was made in.  That one rule removes
 * its files after success, error, cancel and a lost client alike.  PostgreSQL
 * removes what a crash leaves, since the names start with its temporary prefix.
 */
#ifndef JOIN_OPT_SPOOL_H
#define JOIN_OPT_SPOOL_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* A ticket lets another backend read a spool's files.  It is random, and never shown. */
typedef struct Ticket
{
	uint8 token[16];
	Oid tablespace;
} Ticket;

typedef struct SpoolPart
{
	int64 size;
	StringInfoData memory; /* unused once the spool is on disk */
	bool has_file;
} SpoolPart;

typedef struct Spool
{
	MemoryContext context;
	MemoryContextCallback cleanup;
	Ticket ticket; /* set once the spool is on disk */
	char *prefix;  /* of the files' paths; NULL while in memory */
	bool is_inbox; /* its bytes may be overwritten */
	int64 memory_left;
	bool is_guest; /* it appends to another's files, which it leaves behind */
	int nparts;
	SpoolPart *parts;
} Spool;

/* A range of a part's bytes, in a form that can be sent to a parallel worker. */
typedef struct Segment
{
	const char *path; /* NULL if in memory */
	const char *data;
	int64 size;
	int64 start; /* in the file */
} Segment;

extern Spool *spool_create(int nparts, int64 memory_limit);

/* Makes a spool of one part and a fixed size, to be filled by segment_overwrite(). */
extern Spool *spool_create_inbox(int64 size);

/*
 * Lets other processes append to an empty spool: each joins it by the returned prefix,
 * and the owner then notes how much they added.  Each append stays in one piece.
 */
extern char *spool_share(Spool *spool);
extern Spool *spool_join(const char *prefix, int nparts);
extern void spool_note_appended(Spool *spool, int part, int64 size);

extern void spool_free(Spool *spool);
extern void spool_append(Spool *spool, int part, const char *data, int64 size);
extern Segment *spool_segment(const Spool *spool, int part);

/* Returns the Segment that a part will be once so many bytes have been appended. */
extern Segment *spool_promise(Spool *spool, int part, int64 size);

/*
 * These find another backend's spool: first the prefix that a ticket leads to, and then a
 * part under that.  spool_find() raises an error if there is no such file.
 */
extern char *spool_prefix(const Ticket *ticket);
extern Segment *spool_find(const char *prefix, int part);

/* Raises an error unless the range lies within the segment. */
extern Segment *segment_slice(const Segment *segment, int64 offset, int64 size);

extern void segment_read(const Segment *segment, int64 offset, void *data, int64 size);
extern void segment_overwrite(const Segment *segment, int64 offset, const char *data,
							  int64 size);

/*
 * Appends a copy of the segment, or lengthens the last one if it ends where that starts.
 */
extern List *segments_append(List *segments, const Segment *segment);
extern int64 segments_size(const List *segments);

/* Reads from a list of segments as if they were one. */
extern void segments_read(const List *segments, int64 offset, char *data, int64 size);

#endif
