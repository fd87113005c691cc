/*
 * spool.c
 *	  Spools and their files.  Knows nothing of what the bytes mean.
 *
 * A file is opened for each read or write, which are a block or more long.  No
 * descriptor then outlives a call, whatever transaction or savepoint ends later.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/tablespace.h"
#include "common/file_utils.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "exchange/secret.h"
#include "exchange/spool.h"

/* PostgreSQL's own count covers only open files, so temp_file_limit is applied here. */
static int64 bytes_on_disk = 0;

/*
 * The name is a hash of the token, because directory listings and log_temp_files show it.
 */
char *
spool_prefix(const Ticket *ticket)
{
	char directory[MAXPGPATH];
	Secret name = secret_derive(ticket->token, sizeof(ticket->token), "fetch");

	TempTablespacePath(directory, ticket->tablespace);
	return psprintf("%s/%s_join_opt_%.32s", directory, PG_TEMP_FILE_PREFIX,
					secret_to_hex(&name));
}

static void
part_path(char *path, const char *prefix, int part)
{
	snprintf(path, MAXPGPATH, "%s.%d", prefix, part);
}

static void
remove_files(void *arg)
{
	Spool *spool = arg;

	for (int i = 0; i < spool->nparts; i++)
	{
		char path[MAXPGPATH];

		if (!spool->parts[i].has_file)
			continue;
		part_path(path, spool->prefix, i);
		if (!spool->is_guest)
			PathNameDeleteTemporaryFile(path, false);
		bytes_on_disk -= spool->parts[i].size;
	}
}

static int
open_file(const char *path, int flags)
{
	int fd = OpenTransientFile(path, flags | PG_BINARY);

	if (fd < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open spool file \"%s\": %m", path));
	return fd;
}

static void
write_file(const char *path, int flags, int64 offset, const char *data, int64 size)
{
	int fd = open_file(path, O_WRONLY | flags);

	errno = 0;
	pgstat_report_wait_start(WAIT_EVENT_BUFFILE_WRITE);
	if ((flags & O_APPEND ? write(fd, data, size) : pg_pwrite(fd, data, size, offset)) !=
		size)
	{
		/* A short write sets no errno, and means a full disk. */
		if (errno == 0)
			errno = ENOSPC;
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to spool file \"%s\": %m", path));
	}
	pgstat_report_wait_end();
	CloseTransientFile(fd);
}

static void
check_temp_file_limit(int64 more)
{
	if (temp_file_limit >= 0 && bytes_on_disk + more > temp_file_limit * INT64CONST(1024))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("rows being moved exceed temp_file_limit (%dkB)", temp_file_limit),
				errhint("Raise temp_file_limit on this server, or set join_opt.enabled "
						"to off for this query."));
}

/* Writes at the given distance past the end of a part's file. */
static void
extend_file(Spool *spool, int index, int64 gap, const char *data, int64 size)
{
	SpoolPart *part = &spool->parts[index];
	char path[MAXPGPATH];

	check_temp_file_limit(gap + size);
	part_path(path, spool->prefix, index);
	part->has_file = true;
	write_file(path, O_CREAT | (spool->is_guest ? O_APPEND : 0), part->size + gap, data,
			   size);
	part->size += gap + size;
	bytes_on_disk += gap + size;
}

static void
move_to_disk(Spool *spool)
{
	char directory[MAXPGPATH];

	secret_random(spool->ticket.token, sizeof(spool->ticket.token));
	PrepareTempTablespaces();
	spool->ticket.tablespace = GetNextTempTableSpace();
	if (!OidIsValid(spool->ticket.tablespace))
		spool->ticket.tablespace = MyDatabaseTableSpace;
	spool->prefix = MemoryContextStrdup(spool->context, spool_prefix(&spool->ticket));

	/*
	 * The directory usually exists already.  If it cannot be made for another reason,
	 * opening the file will say so.
	 */
	TempTablespacePath(directory, spool->ticket.tablespace);
	(void) MakePGDirectory(directory);

	for (int i = 0; i < spool->nparts; i++)
	{
		SpoolPart *part = &spool->parts[i];

		if (part->size == 0)
			continue;
		part->size = 0;
		extend_file(spool, i, 0, part->memory.data, part->memory.len);
		pfree(part->memory.data);
		part->memory.data = NULL;
	}
}

Spool *
spool_create(int nparts, int64 memory_limit)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "join_opt spool",
												  ALLOCSET_SMALL_SIZES);
	Spool *spool = MemoryContextAllocZero(context, sizeof(Spool));

	spool->context = context;
	spool->memory_left = Min(memory_limit, (int64) MaxAllocSize / 2);
	spool->nparts = nparts;
	spool->parts = MemoryContextAllocZero(context, nparts * sizeof(SpoolPart));
	spool->cleanup.func = remove_files;
	spool->cleanup.arg = spool;
	MemoryContextRegisterResetCallback(context, &spool->cleanup);
	return spool;
}

Spool *
spool_create_inbox(int64 size)
{
	Spool *spool = spool_create(1, 0);

	spool->is_inbox = true;
	move_to_disk(spool);
	if (size > 0)
		extend_file(spool, 0, size - 1, "", 1);
	return spool;
}

char *
spool_share(Spool *spool)
{
	move_to_disk(spool);

	/*
	 * A process that fails does not report the files that it has made, so we assume that
	 * every part has one to be removed.
	 */
	for (int i = 0; i < spool->nparts; i++)
		spool->parts[i].has_file = true;
	return spool->prefix;
}

Spool *
spool_join(const char *prefix, int nparts)
{
	Spool *spool = spool_create(nparts, 0);

	spool->prefix = MemoryContextStrdup(spool->context, prefix);
	spool->is_guest = true;
	return spool;
}

void
spool_note_appended(Spool *spool, int part, int64 size)
{
	check_temp_file_limit(size);
	spool->parts[part].size += size;
	bytes_on_disk += size;
}

void
spool_free(Spool *spool)
{
	MemoryContextDelete(spool->context);
}

void
spool_append(Spool *spool, int part, const char *data, int64 size)
{
	SpoolPart *target = &spool->parts[part];
	MemoryContext caller;

	if (size == 0)
		return;
	if (spool->prefix == NULL && size > spool->memory_left)
		move_to_disk(spool);
	if (spool->prefix != NULL)
	{
		extend_file(spool, part, 0, data, size);
		return;
	}

	caller = MemoryContextSwitchTo(spool->context);
	if (target->memory.data == NULL)
		initStringInfo(&target->memory);
	appendBinaryStringInfo(&target->memory, data, (int) size);
	MemoryContextSwitchTo(caller);
	target->size += size;
	spool->memory_left -= size;
}

Segment *
spool_segment(const Spool *spool, int part)
{
	Segment *segment = palloc0(sizeof(Segment));
	char path[MAXPGPATH];

	segment->size = spool->parts[part].size;
	segment->data = spool->parts[part].memory.data;
	if (spool->parts[part].has_file)
	{
		part_path(path, spool->prefix, part);
		segment->path = pstrdup(path);
	}
	return segment;
}

Segment *
spool_promise(Spool *spool, int part, int64 size)
{
	Segment *segment = palloc(sizeof(Segment));
	char path[MAXPGPATH];

	if (spool->prefix == NULL)
		move_to_disk(spool);
	part_path(path, spool->prefix, part);
	*segment = (Segment){.path = pstrdup(path), .size = size};
	return segment;
}

Segment *
spool_find(const char *prefix, int part)
{
	Segment *segment = palloc0(sizeof(Segment));
	char path[MAXPGPATH];
	struct stat status;

	part_path(path, prefix, part);
	if (stat(path, &status) != 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("no blocks are spooled under this token"));
	segment->path = pstrdup(path);
	segment->size = status.st_size;
	return segment;
}

static void
check_range(const Segment *segment, int64 offset, int64 size)
{
	if (offset < 0 || size < 0 || offset > segment->size || size > segment->size - offset)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("spooled blocks are shorter than expected"));
}

Segment *
segment_slice(const Segment *segment, int64 offset, int64 size)
{
	Segment *slice = palloc(sizeof(Segment));

	check_range(segment, offset, size);
	*slice = *segment;
	slice->size = size;
	if (segment->path != NULL)
		slice->start += offset;
	else if (offset > 0)
		slice->data += offset;
	return slice;
}

void
segment_read(const Segment *segment, int64 offset, void *data, int64 size)
{
	int fd;
	ssize_t got;

	check_range(segment, offset, size);
	if (size == 0)
		return;
	if (segment->path == NULL)
	{
		memcpy(data, segment->data + offset, size);
		return;
	}

	fd = open_file(segment->path, O_RDONLY);
	pgstat_report_wait_start(WAIT_EVENT_BUFFILE_READ);
	got = pg_pread(fd, data, size, segment->start + offset);
	pgstat_report_wait_end();
	if (got < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read spool file \"%s\": %m", segment->path));
	if (got != size)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("spool file \"%s\" is shorter than expected", segment->path));
	CloseTransientFile(fd);
}

void
segment_overwrite(const Segment *segment, int64 offset, const char *data, int64 size)
{
	check_range(segment, offset, size);
	if (size > 0)
		write_file(segment->path, 0, segment->start + offset, data, size);
}

List *
segments_append(List *segments, const Segment *segment)
{
	Segment *last = segments != NIL ? llast(segments) : NULL;

	if (last == NULL || last->path == NULL || last->path != segment->path ||
		last->start + last->size != segment->start)
		return lappend(segments, segment_slice(segment, 0, segment->size));
	last->size += segment->size;
	return segments;
}

int64
segments_size(const List *segments)
{
	int64 size = 0;
	ListCell *cell;

	foreach (cell, segments)
		size += ((Segment *) lfirst(cell))->size;
	return size;
}

void
segments_read(const List *segments, int64 offset, char *data, int64 size)
{
	ListCell *cell;

	foreach (cell, segments)
	{
		Segment *segment = lfirst(cell);
		int64 skip = Min(offset, segment->size);
		int64 take = Min(size, segment->size - skip);

		segment_read(segment, skip, data, take);
		offset -= skip;
		data += take;
		size -= take;
	}
}
