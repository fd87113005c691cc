/*
 * worker.c
 *	  Looks up what a Worker stands for.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"

#include "remote/worker.h"

char *
worker_name(const Worker *worker)
{
	return GetForeignServer(worker->server)->servername;
}

Oid
worker_user(const Worker *worker)
{
	return OidIsValid(worker->user) ? worker->user : GetUserId();
}

bool
worker_is_same(const Worker *one, const Worker *other)
{
	return one->server == other->server && worker_user(one) == worker_user(other);
}
