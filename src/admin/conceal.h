/*
 * conceal.h
 *	  Hides a statement that may hold a password.
 */
#ifndef JOIN_OPT_ADMIN_CONCEAL_H
#define JOIN_OPT_ADMIN_CONCEAL_H

extern void admin_conceal_statement(void);

#endif
