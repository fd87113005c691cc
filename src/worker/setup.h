/*
 * setup.h
 *	  What connect_workers() and disconnect_workers() ask of a worker.
 */
#ifndef JOIN_OPT_WORKER_SETUP_H
#define JOIN_OPT_WORKER_SETUP_H

#include "protocol/protocol.h"

/* Answers REQUEST_ADMIT, REQUEST_LINK and REQUEST_DISMISS. */
extern void setup_serve(const Request *request, Reply *reply);

#endif
