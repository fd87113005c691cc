/*
 * secret.c
 *	  HMAC-SHA-256 and random bytes, both PostgreSQL's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "common/hmac.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "exchange/secret.h"
#include "base/extension.h"

void
secret_random(void *data, size_t size)
{
	if (!pg_strong_random(data, size))
		elog(ERROR, "could not generate random bytes");
}

Secret
secret_derive(const uint8 *key, size_t size, const char *purpose)
{
	pg_hmac_ctx *hmac = pg_hmac_create(PG_SHA256);
	Secret secret;

	if (pg_hmac_init(hmac, key, size) < 0 ||
		pg_hmac_update(hmac, (const uint8 *) purpose, strlen(purpose)) < 0 ||
		pg_hmac_final(hmac, secret.bytes, sizeof(secret.bytes)) < 0)
		elog(ERROR, "could not compute HMAC: %s", pg_hmac_error(hmac));
	pg_hmac_free(hmac);
	return secret;
}

/* Returns false if the installed extension is from before it had a secret. */
static bool
read_own_secret(Secret *secret)
{
	Relation view = extension_open_table("_secret", AccessShareLock);
	SysScanDesc scan;
	HeapTuple row;

	if (view == NULL)
		return false;
	scan = systable_beginscan(view, InvalidOid, false, NULL, 0, NULL);
	row = systable_getnext(scan);
	if (row != NULL)
	{
		bool isnull;
		bytea *bytes =
			DatumGetByteaPP(heap_getattr(row, 1, RelationGetDescr(view), &isnull));

		Assert(VARSIZE_ANY_EXHDR(bytes) == sizeof(Secret));
		memcpy(secret->bytes, VARDATA_ANY(bytes), sizeof(Secret));
	}
	systable_endscan(scan);
	table_close(view, AccessShareLock);
	return row != NULL;
}

bool
secret_exists(void)
{
	Secret secret;

	return read_own_secret(&secret);
}

/*
 * The result derives from two secrets, because some people can read each one alone.  The
 * extension's is open to the members of pg_read_all_data.  The one that initdb put into
 * pg_control is shown by no SQL function, but pg_controldata prints it.
 */
Secret
secret_of_database(const char *purpose, Oid role)
{
	Secret own;
	Secret of_server =
		secret_derive((const uint8 *) GetMockAuthenticationNonce(), MOCK_AUTH_NONCE_LEN,
					  psprintf("join_opt %s %u", purpose, role));

	/*
	 * Without the extension's secret we make a key that nobody knows.  It opens nothing,
	 * so pulls fail and the rows are relayed.
	 */
	if (!read_own_secret(&own))
		secret_random(&own, sizeof(own));
	return secret_derive(own.bytes, sizeof(own.bytes), secret_to_hex(&of_server));
}

char *
secret_to_hex(const Secret *secret)
{
	char *hex = palloc0(2 * sizeof(secret->bytes) + 1);

	hex_encode((const char *) secret->bytes, sizeof(secret->bytes), hex);
	return hex;
}

Secret
secret_sealing_key(void)
{
	return secret_of_database("sealing", GetSessionUserId());
}

static void
apply_pad(const Secret *key, Sealed *sealed)
{
	Secret pad =
		secret_derive(key->bytes, sizeof(key->bytes), secret_to_hex(&sealed->nonce));

	for (size_t i = 0; i < sizeof(pad.bytes); i++)
		sealed->content.bytes[i] ^= pad.bytes[i];
}

Sealed
secret_seal(const Secret *key, const void *data, size_t size)
{
	Sealed sealed = {0};

	Assert(size <= sizeof(Secret));
	secret_random(&sealed.nonce, sizeof(sealed.nonce));
	memcpy(sealed.content.bytes, data, size);
	apply_pad(key, &sealed);
	return sealed;
}

void
secret_unseal(const Sealed *sealed, void *data, size_t size)
{
	Secret key = secret_sealing_key();
	Sealed open = *sealed;

	apply_pad(&key, &open);
	memcpy(data, open.content.bytes, size);
}
