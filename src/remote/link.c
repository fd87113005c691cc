/*
 * link.c
 *	  Names and finds links.
 */
#include "postgres.h"

#include "commands/defrem.h"

#include "exchange/secret.h"
#include "remote/link.h"

/* Where the server is, and how to know it.  Never who the user is. */
static const char *const address_keywords[] = {
	"service",		   "host",		 "hostaddr",	   "port",
	"dbname",		   "sslmode",	 "sslrootcert",	   "sslcrl",
	"sslcrldir",	   "sslsni",	 "sslnegotiation", "ssl_min_protocol_version",
	"channel_binding", "gssencmode",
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
	appendStringInfo(address, "%s%s='", address->len > 0 ? " " : "", keyword);
	for (; *value != '\0'; value++)
	{
		if (*value == '\'' || *value == '\\')
			appendStringInfoChar(address, '\\');
		appendStringInfoChar(address, *value);
	}
	appendStringInfoChar(address, '\'');
}

char *
link_address(Oid server)
{
	List *options = GetForeignServer(server)->options;
	StringInfoData address;

	initStringInfo(&address);
	for (size_t i = 0; i < lengthof(address_keywords); i++)
	{
		char *value = link_option(options, address_keywords[i]);

		if (value != NULL)
			link_append_keyword(&address, address_keywords[i], value);
	}
	return address.data;
}

char *
link_name(Oid server, LinkOwner owner)
{
	Secret digest = secret_derive((const uint8 *) "link", 4, link_address(server));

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
