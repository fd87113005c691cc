/*
 * instance.c
 *	  Tells this database from its copies.
 *
 * A copy has the original's catalogs and system identifier, so nothing that is stored can
 * tell them apart.  The ID is therefore a hash of where the server runs, and of when its
 * data directory was made or last changed hands.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "postmaster/postmaster.h"

#include "base/instance.h"

char *
instance_id(void)
{
	char host[256] = "";
	struct stat version_file;
	char *facts;

	if (gethostname(host, sizeof(host) - 1) != 0 ||
		stat("PG_VERSION", &version_file) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not find out where this server runs: %m"));
	facts = psprintf("%llu %u %s %d %s %lld", (unsigned long long) GetSystemIdentifier(),
					 MyDatabaseId, host, PostPortNumber, DataDir,
					 (long long) version_file.st_ctime);
	return psprintf("%016llx", (unsigned long long) hash_bytes_extended(
								   (unsigned char *) facts, (int) strlen(facts), 0));
}
