/*
 * mover_role.h
 *	  Makes and drops the mover role, as which data connections log in.
 */
#ifndef JOIN_OPT_ADMIN_MOVER_ROLE_H
#define JOIN_OPT_ADMIN_MOVER_ROLE_H

#include "exchange/secret.h"

/* Makes this database's role, or brings it up to date, and returns its name. */
extern char *mover_role_admit(Secret *password);
extern void mover_role_drop(void);

#endif
