/*
 * compat.h
 *	  The differences between PostgreSQL versions that batch nodes meet.
 */
#ifndef JOIN_OPT_BATCH_COMPAT_H
#define JOIN_OPT_BATCH_COMPAT_H

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#endif
