/*
 * worker.h
 *	  Looks up what a Worker stands for.
 */
#ifndef JOIN_OPT_REMOTE_WORKER_H
#define JOIN_OPT_REMOTE_WORKER_H

#include "protocol/worker.h"

/* The name of its foreign server. */
extern char *worker_name(const Worker *worker);

/* The role whose user mapping is used. */
extern Oid worker_user(const Worker *worker);

/* Do both stand for one server and one role? */
extern bool worker_is_same(const Worker *one, const Worker *other);

#endif
