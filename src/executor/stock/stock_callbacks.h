/*
 * stock_callbacks.h
 *	  Puts callbacks of ours in front of those with which postgres_fdw begins its work.
 */
#ifndef JOIN_OPT_STOCK_CALLBACKS_H
#define JOIN_OPT_STOCK_CALLBACKS_H

extern void stock_callbacks_init(void);

#endif
