/*
 * drop.h
 *	  Cleans up after DROP EXTENSION.
 */
#ifndef JOIN_OPT_ADMIN_DROP_H
#define JOIN_OPT_ADMIN_DROP_H

extern void admin_drop_init(void);

#endif
