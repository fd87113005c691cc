/*
 * secret.c
 *	  HMAC-SHA-256 and random bytes, both PostgreSQL's.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "common/hmac.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "exchange/secret.h"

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

/* initdb puts this random key in pg_control, where no SQL function shows it. */
Secret
secret_of_server(const char *purpose, Oid role)
{
	return secret_derive((const uint8 *) GetMockAuthenticationNonce(),
						 MOCK_AUTH_NONCE_LEN, psprintf("join_opt %s %u", purpose, role));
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
	return secret_of_server("sealing", GetSessionUserId());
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
