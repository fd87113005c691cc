/*
 * scan.h
 *	  The coordinator's custom scan.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_SCAN_H
#define JOIN_OPT_EXECUTOR_SCAN_SCAN_H

/* Registers the scan's nodes and the executor's hooks. */
extern void executor_init(void);

#endif
