/*
 * preload.h
 *	  The library's entry in this database's session_preload_libraries.
 */
#ifndef JOIN_OPT_ADMIN_PRELOAD_H
#define JOIN_OPT_ADMIN_PRELOAD_H

extern bool preload_is_set(void);
extern void preload_add(void);

/* Unless even_if_not_ours is set, this leaves an entry that the user made. */
extern void preload_remove(bool even_if_not_ours);

#endif
