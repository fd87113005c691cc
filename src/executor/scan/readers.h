/*
 * readers.h
 *	  Tells each JoinOpt scan whether whoever reads it may stop early.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_READERS_H
#define JOIN_OPT_EXECUTOR_SCAN_READERS_H

extern void readers_init(void);

#endif
