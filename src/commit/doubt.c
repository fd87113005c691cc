/*
 * doubt.c
 *	  A file in the data directory that exists while a database has commits in doubt.
 *
 * A transaction that a crash cut short has left no row, yet its prepared parts must be
 * rolled back.  The file tells the first session after the crash to start the watcher.
 * A database that has prepared nothing lately has no file, and asks no worker.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "commit/doubt.h"

/* The file exists, but whoever made it has not written to it yet. */
#define UNKNOWN_COMMIT (-1)

static char *
file_name(void)
{
	return psprintf("join_opt.%u.doubt", MyDatabaseId);
}

static void
require(bool has_succeeded)
{
	if (!has_succeeded)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not use file \"%s\": %m", file_name()));
}

/* Only the file's existence must be durable.  Once it is, the file gets contents. */
void
doubt_raise(int64 commit)
{
	int file = OpenTransientFile(file_name(), O_RDWR | O_CREAT | PG_BINARY);

	Assert(commit > 0);
	require(file >= 0);
	if (lseek(file, 0, SEEK_END) <= 0)
	{
		require(pg_fsync(file) == 0);
		fsync_fname(".", true);
	}
	errno = ENOSPC; /* a short write sets none */
	require(pwrite(file, &commit, sizeof(commit), 0) == sizeof(commit));
	require(CloseTransientFile(file) == 0);
}

int64
doubt_latest(void)
{
	int file = OpenTransientFile(file_name(), O_RDONLY | PG_BINARY);
	int64 commit = NO_DOUBT;

	if (file < 0 && errno == ENOENT)
		return NO_DOUBT;
	require(file >= 0);
	require(read(file, &commit, sizeof(commit)) >= 0);
	require(CloseTransientFile(file) == 0);
	return commit > 0 ? commit : UNKNOWN_COMMIT;
}

void
doubt_clear(void)
{
	require(unlink(file_name()) == 0 || errno == ENOENT);
}
