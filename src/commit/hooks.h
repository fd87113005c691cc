/*
 * hooks.h
 *	  Lets the commit see each statement, whatever join_opt.enabled says.
 */
#ifndef JOIN_OPT_COMMIT_HOOKS_H
#define JOIN_OPT_COMMIT_HOOKS_H

extern void commit_hooks_init(void);

#endif
