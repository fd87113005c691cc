/*
 * store.c
 *	  The files of the column cache.
 *
 * They lie among the server's temporary files, so a restart removes them and no backup
 * copies them.  The operating system keeps them in memory, for all sessions, without
 * shared memory of ours.  An image is written under another name and then renamed, so a
 * reader sees all of it or none.  Any file may be missing, and no failure to read or
 * write one is an error: the heap has the same rows.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "base/settings.h"
#include "batch/cache/store.h"

#define TEMPORARY_FILES "base/" PG_TEMP_FILES_DIR
#define ROOT TEMPORARY_FILES "/" PG_TEMP_FILE_PREFIX "_columns"
#define LEDGER ROOT "/ledger"
#define DRAFT ROOT "/draft"

#define LOCK_PAUSE_MICROSECONDS 100

static int ledger_file = -1;
static Ledger ledger_in_use;

typedef struct Path
{
	char text[128];
} Path;

static Path
path_in_table(StoreTable table, const char *name)
{
	Path path;

	snprintf(path.text, sizeof(path.text), ROOT "/%u.%u/%s", table.database,
			 table.relation, name);
	return path;
}

static Path
image_path(StoreKey key)
{
	char name[32];

	snprintf(name, sizeof(name), "%d.%u", key.column, key.segment);
	return path_in_table(key.table, name);
}

/* Reads a name of the form "12.34". */
static bool
parse_pair(const char *name, uint32 *first, uint32 *second)
{
	char *end;

	*first = strtoul(name, &end, 10);
	if (end == name || *end != '.')
		return false;
	*second = strtoul(end + 1, &end, 10);
	return *end == '\0';
}

/* What a file takes on the disk, in blocks of the usual size */
static int64
rounded_size(int64 size)
{
	return (int64) TYPEALIGN64(4096, size);
}

static int64
file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? rounded_size(status.st_size) : 0;
}

static bool
write_file(const char *path, const void *data, Size size)
{
	int file = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY);
	bool is_written = file >= 0 && write(file, data, size) == (ssize_t) size;

	return file >= 0 && CloseTransientFile(file) == 0 && is_written;
}

int64
store_limit(void)
{
	return (int64) join_opt_settings.column_cache_size * 1024;
}

Ledger *
store_lock(void)
{
	ledger_file = OpenTransientFile(LEDGER, O_RDWR | PG_BINARY);
	if (ledger_file < 0)
	{
		(void) MakePGDirectory(TEMPORARY_FILES);
		(void) MakePGDirectory(ROOT);
		ledger_file = OpenTransientFile(LEDGER, O_RDWR | O_CREAT | PG_BINARY);
	}
	if (ledger_file < 0)
		return NULL;

	/* A lock of PostgreSQL's would not keep out the processes of one parallel plan. */
	while (flock(ledger_file, LOCK_EX | LOCK_NB) != 0)
	{
		if (errno != EWOULDBLOCK && errno != EINTR)
		{
			CloseTransientFile(ledger_file);
			return NULL;
		}
		CHECK_FOR_INTERRUPTS();
		pg_usleep(LOCK_PAUSE_MICROSECONDS);
	}
	if (read(ledger_file, &ledger_in_use, sizeof(Ledger)) != sizeof(Ledger))
		ledger_in_use = (Ledger){0};
	return &ledger_in_use;
}

void
store_unlock(void)
{
	if (pwrite(ledger_file, &ledger_in_use, sizeof(Ledger), 0) != sizeof(Ledger))
		elog(DEBUG1, "could not write \"%s\": %m", LEDGER);
	CloseTransientFile(ledger_file);
}

Image *
store_read(StoreKey key)
{
	Path path = image_path(key);
	int file = OpenTransientFile(path.text, O_RDONLY | PG_BINARY);
	Image *image = NULL;
	struct stat status;

	if (file < 0)
		return NULL;
	if (fstat(file, &status) == 0 && status.st_size >= (off_t) sizeof(Image))
	{
		image = palloc(status.st_size);
		if (read(file, image, status.st_size) != status.st_size ||
			image->size != status.st_size)
			image = NULL;
	}
	CloseTransientFile(file);
	return image;
}

int
store_count_pages(StoreKey key)
{
	Path path = image_path(key);
	int file = OpenTransientFile(path.text, O_RDONLY | PG_BINARY);
	Image header;
	int count = 0;

	if (file < 0)
		return 0;
	if (read(file, &header, sizeof(header)) == sizeof(header))
	{
		for (int i = 0; i < SEGMENT_PAGES; i++)
			count += header.page_lsns[i] != IMAGE_NO_PAGE;
	}
	CloseTransientFile(file);
	return count;
}

bool
store_write(Ledger *ledger, StoreKey key, const Image *image)
{
	Path path = image_path(key);
	int64 growth = rounded_size(image->size) - file_size(path.text);

	if (growth > 0 && ledger->bytes + growth > store_limit())
		return false;
	(void) unlink(DRAFT);
	if (!write_file(DRAFT, image, image->size))
	{
		(void) unlink(DRAFT);
		return false;
	}

	/* Renaming over a file makes some file systems write the new one to the disk. */
	store_remove(ledger, key);
	if (rename(DRAFT, path.text) != 0)
	{
		(void) unlink(DRAFT);
		return false;
	}
	ledger->bytes += rounded_size(image->size);
	return true;
}

void
store_remove(Ledger *ledger, StoreKey key)
{
	Path path = image_path(key);
	int64 size = file_size(path.text);

	if (size > 0 && unlink(path.text) == 0)
		ledger->bytes = Max(ledger->bytes - size, 0);
}

void
store_remove_table(Ledger *ledger, StoreTable table)
{
	Path use = path_in_table(table, "use");
	Path folder = path_in_table(table, "");
	ListCell *cell;

	foreach (cell, store_files(table))
		store_remove(ledger, ((StoreFile *) lfirst(cell))->key);
	(void) unlink(use.text);
	(void) rmdir(folder.text);
}

bool
store_has_table(StoreTable table)
{
	Path folder = path_in_table(table, "");

	return access(folder.text, F_OK) == 0;
}

List *
store_tables(void)
{
	DIR *folder = AllocateDir(ROOT);
	List *tables = NIL;

	for (struct dirent *entry; (entry = ReadDirExtended(folder, ROOT, DEBUG1)) != NULL;)
	{
		StoreTable table;

		if (parse_pair(entry->d_name, &table.database, &table.relation))
			tables =
				lappend(tables, memcpy(palloc(sizeof(table)), &table, sizeof(table)));
	}
	FreeDir(folder);
	return tables;
}

List *
store_files(StoreTable table)
{
	Path path = path_in_table(table, "");
	DIR *folder = AllocateDir(path.text);
	List *files = NIL;

	for (struct dirent *entry;
		 (entry = ReadDirExtended(folder, path.text, DEBUG1)) != NULL;)
	{
		Path name = path_in_table(table, entry->d_name);
		uint32 column;
		uint32 segment;
		StoreFile *file;

		if (!parse_pair(entry->d_name, &column, &segment) ||
			column >= MaxHeapAttributeNumber)
			continue;
		file = palloc(sizeof(StoreFile));
		*file = (StoreFile){{table, (int) column, segment}, file_size(name.text)};
		files = lappend(files, file);
	}
	FreeDir(folder);
	return files;
}

static Size
use_size(const TableUse *use)
{
	return offsetof(TableUse, columns) + use->ncolumns * sizeof(ColumnUse);
}

TableUse *
store_read_use(StoreTable table)
{
	Path path = path_in_table(table, "use");
	int file = OpenTransientFile(path.text, O_RDONLY | PG_BINARY);
	TableUse *use = palloc0(sizeof(TableUse));

	if (file >= 0)
	{
		if (read(file, use, sizeof(TableUse)) != (ssize_t) use_size(use))
			memset(use, 0, sizeof(TableUse));
		CloseTransientFile(file);
	}
	return use;
}

void
store_write_use(StoreTable table, const TableUse *use)
{
	Path path = path_in_table(table, "use");
	Path folder = path_in_table(table, "");

	(void) MakePGDirectory(folder.text);
	(void) write_file(path.text, use, use_size(use));
}
