/*
 * secret.h
 *	  Tokens, keys and what is derived from them.
 */
#ifndef JOIN_OPT_SECRET_H
#define JOIN_OPT_SECRET_H

#include "common/sha2.h"

typedef struct Secret
{
	uint8 bytes[PG_SHA256_DIGEST_LENGTH];
} Secret;

/*
 * A secret on its way to a worker.  Statement parameters end up in the server's log
 * under log_statement, results do not; so the worker hands out a key as a result,
 * and secrets come to it under that key.
 */
typedef struct Sealed
{
	Secret nonce;
	Secret content;
} Sealed;

extern void secret_random(void *data, size_t size);
extern Secret secret_derive(const uint8 *key, size_t size, const char *purpose);

/*
 * Returns a secret that is the same in every backend of this database, and unknown
 * outside it.
 */
extern Secret secret_of_database(const char *purpose, Oid role);

/* Returns false until an extension that 0.1.0 installed has been updated. */
extern bool secret_exists(void);

extern char *secret_to_hex(const Secret *secret);
extern Sealed secret_seal(const Secret *key, const void *data, size_t size);

/* Opens what was sealed with this role's secret_sealing_key(). */
extern void secret_unseal(const Sealed *sealed, void *data, size_t size);
extern Secret secret_sealing_key(void);

#endif
