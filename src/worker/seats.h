/*
 * seats.h
 *	  Bounds the data connections that a server accepts, from all sessions together.
 */
#ifndef JOIN_OPT_WORKER_SEATS_H
#define JOIN_OPT_WORKER_SEATS_H

#include "protocol/protocol.h"

/*
 * Answers REQUEST_SEATS, and never waits.  A grant lasts until a later request returns
 * it, or until the current transaction or savepoint is rolled back.
 */
extern void seats_serve(const Request *request, Reply *reply);

/* Called by the backend of a data connection, which keeps the seat until it exits. */
extern void seats_occupy(const Seat *seat);

#endif
