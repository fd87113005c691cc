/*
 * collate.h
 *	  Gives a translated call the collation that it had.
 */
#ifndef JOIN_OPT_DEPARSE_COLLATE_H
#define JOIN_OPT_DEPARSE_COLLATE_H

#include "deparse/translate.h"

/* Takes a call whose arguments are translated, and notes what it asks of the workers. */
extern Node *collate_call(Translator *translator, Node *call);

#endif
