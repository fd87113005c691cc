/*
 * admin.h
 *	  Goes as soon as its last users include the modules' own headers.
 */
#ifndef JOIN_OPT_ADMIN_ADMIN_H
#define JOIN_OPT_ADMIN_ADMIN_H

#include "admin/conceal.h"
#include "admin/ddl.h"
#include "admin/drop.h"
#include "admin/links.h"
#include "admin/preload.h"
#include "protocol/protocol.h"

#define admin_serve setup_serve
extern void setup_serve(const Request *request, Reply *reply);

#endif
