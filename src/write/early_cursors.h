/*
 * early_cursors.h
 *	  Keeps a running scan of a plain worker from seeing later writes, or else stops it.
 */
#ifndef JOIN_OPT_WRITE_EARLY_CURSORS_H
#define JOIN_OPT_WRITE_EARLY_CURSORS_H

#include "nodes/execnodes.h"

/* The transaction is about to write to this table, which the scan reads. */
extern void early_cursors_protect(ForeignScanState *scan, Oid table);

/* Call this before postgres_fdw fetches.  It raises an error if that is too late. */
extern void early_cursors_check(const ForeignScanState *scan);

/* Raises that error. */
extern void early_cursors_refuse(Oid table, Oid server);

#endif
