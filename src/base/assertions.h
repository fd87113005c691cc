/*
 * assertions.h
 *	  Makes Assert() check its condition on a server built without --enable-cassert.
 *
 * No source file includes this.  The tests build with "-include base/assertions.h",
 * which reads it ahead of every file; an ordinary build has PostgreSQL's own Assert().
 *
 * Defining USE_ASSERT_CHECKING instead would not be safe.  It changes the layout of some
 * structs, and makes PostgreSQL's headers call functions that such a server lacks.  So
 * only the macro is replaced, and code must not use "#ifdef USE_ASSERT_CHECKING" to
 * guard what an assertion needs.  The assertions in PostgreSQL's inline functions, such
 * as the bounds check of list_nth(), become active as well.
 */
#ifndef JOIN_OPT_BASE_ASSERTIONS_H
#define JOIN_OPT_BASE_ASSERTIONS_H

#include "postgres.h"

#ifndef USE_ASSERT_CHECKING

/* Every server has this function, which logs a TRAP and aborts.  15 also wants a type. */
#if PG_VERSION_NUM < 160000
#define assertion_failed(text)                                                           \
	ExceptionalCondition(text, "FailedAssertion", __FILE__, __LINE__)
#else
#define assertion_failed(text) ExceptionalCondition(text, __FILE__, __LINE__)
#endif

/* Its assertions name variables that exist only with --enable-cassert. */
#if PG_VERSION_NUM >= 170000
#include "common/hashfn_unstable.h"
#endif

#undef Assert
#define Assert(condition) ((condition) ? (void) 0 : assertion_failed(#condition))

#endif

#endif
