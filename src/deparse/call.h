/*
 * call.h
 *	  Decides whether a worker gets the same result from a call as the coordinator.
 *
 * A call is any one node that runs a function: an operator, a cast, an aggregate and so
 * on.  Its arguments are the caller's to check.
 */
#ifndef JOIN_OPT_CALL_H
#define JOIN_OPT_CALL_H

#include "nodes/parsenodes.h"

#include "base/reason.h"
#include "deparse/shippable.h"

/*
 * Returns why the call cannot be shipped.  If it can, returns NULL, and adds to *needs
 * what it asks of the workers.  *in_session is then set if it must run under the user's
 * settings; pass NULL where that cannot be arranged.
 */
extern const Reason *call_check(Node *call, Needs *needs, bool *in_session);

/* Can the functions be shipped that find the bounds of a RANGE frame with an offset? */
extern bool call_frame_is_shippable(const WindowClause *window, Needs *needs);

/* Is its result the same under every deterministic collation? */
extern bool call_ignores_collation(Node *call);

/* Does the expression order, fold or match text by the rules of a collation? */
extern bool expr_depends_on_collation(Node *expr);

/* Is the text of the type's values the same under all settings? */
extern bool type_prints_alike(Oid type);

#endif
