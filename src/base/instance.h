/*
 * instance.h
 *	  Tells this database from its copies.
 */
#ifndef JOIN_OPT_INSTANCE_H
#define JOIN_OPT_INSTANCE_H

/*
 * Sixteen hexadecimal digits, which a restart keeps and a backup or a standby does not.
 */
extern char *instance_id(void);

#endif
