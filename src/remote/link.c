/*
 * link.c
 *	  Names and finds links.
 */
#include "postgres.h"

#include "commands/defrem.h"

#include "base/quoting.h"
#include "exchange/secret.h"
#include "remote/link.h"

/*
 * The options that a link takes over from its server: where the server is, and what it
 * must prove.  A link is named by these, so none outlives a change to them.
 *
 * Left out are those that say who the user is, such as sslcert, passfile and
 * gssdelegation, and those that shape a user's session, such as options.
 */
static const char *const address_keywords[] = {
	"service",
	"host",
	"hostaddr",
	"port",
	"dbname",
	"sslmode",
	"sslrootcert",
	"sslcrl",
	"sslcrldir",
	"sslsni",
	"sslnegotiation",
	"ssl_min_protocol_version",
	"channel_binding",
	"gssencmode",
	"ssl_max_protocol_version",
	"sslcertmode",
	"target_session_attrs",
	"load_balance_hosts",
	"require_auth",
	"requirepeer",
	"krbsrvname",
	"gsslib",
	"min_protocol_version",
	"max_protocol_version",
	NULL,
};

/* A link takes over these options too, but stays valid when they change. */
static const char *const tuning_keywords[] = {
	"keepalives",
	"keepalives_idle",
	"keepalives_interval",
	"keepalives_count",
	"tcp_user_timeout",
	"sslcompression",
	NULL,
};

char *
link_option(List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

void
link_append_keyword(StringInfo address, const char *keyword, const char *value)
{
	appendStringInfo(address, "%s%s=", address->len > 0 ? " " : "", keyword);
	quoting_append(address, value, '\'');
}

static void
append_options(StringInfo address, Oid server, const char *const *keywords)
{
	List *options = GetForeignServer(server)->options;

	for (; *keywords != NULL; keywords++)
		if (link_option(options, *keywords) != NULL)
			link_append_keyword(address, *keywords, link_option(options, *keywords));
}

char *
link_address(Oid server)
{
	StringInfo address = makeStringInfo();

	append_options(address, server, address_keywords);
	append_options(address, server, tuning_keywords);
	return address->data;
}

char *
link_name(Oid server, LinkOwner owner)
{
	StringInfo address = makeStringInfo();
	Secret digest;

	append_options(address, server, address_keywords);
	digest = secret_derive((const uint8 *) "link", 4, address->data);
	return psprintf("%s%.16s",
					owner == LINK_OF_PEER ? LINK_PEER_PREFIX : LINK_WORKER_PREFIX,
					secret_to_hex(&digest));
}

ForeignServer *
link_find(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, true);

	if (server == NULL ||
		server->fdwid != get_foreign_data_wrapper_oid(LINK_WRAPPER, true))
		return NULL;
	return server;
}
