/*
 * setup.c
 *	  What connect_workers() and disconnect_workers() ask of a worker.
 */
#include "postgres.h"

#include "admin/ddl.h"
#include "admin/links.h"
#include "admin/mover_role.h"
#include "remote/link.h"
#include "worker/setup.h"

static void
update_link(const Link *link)
{
	StoredLink stored = {
		.name = link->name, .address = link->address, .role = link->role};

	if (link->address == NULL)
	{
		links_drop(link->name);
		return;
	}
	secret_unseal(&link->password, &stored.password, sizeof(stored.password));
	links_store(&stored);
}

void
setup_serve(const Request *request, Reply *reply)
{
	ListCell *cell;

	admin_require_superuser("set up join_opt's connections");
	if (request->kind == REQUEST_ADMIT)
		reply->role = mover_role_admit(&reply->password);
	else if (request->kind == REQUEST_LINK)
	{
		foreach (cell, request->links)
			update_link(lfirst(cell));
	}
	else
	{
		List *names = links_list(LINK_PEER_PREFIX);

		foreach (cell, names)
			links_drop(lfirst(cell));
		mover_role_drop();
	}
}
