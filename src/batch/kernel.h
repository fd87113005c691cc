/*
 * kernel.h
 *	  Common operators, applied to whole columns.
 */
#ifndef JOIN_OPT_BATCH_KERNEL_H
#define JOIN_OPT_BATCH_KERNEL_H

#include "nodes/primnodes.h"

#include "batch/batch.h"

typedef enum Arithmetic
{
	ADD,
	SUBTRACT,
	MULTIPLY,
	DIVIDE,
	MODULO
} Arithmetic;

typedef struct BatchKernel BatchKernel;

/* Returns NULL if the operator has no kernel. */
extern BatchKernel *batch_kernel_create(const OpExpr *call);

/* A comparison's orderings, or an Arithmetic. */
extern int batch_kernel_variant(const BatchKernel *kernel);

/* The result lasts until the next call, or a reset of the current memory context. */
extern const BatchColumn *batch_kernel_apply(BatchKernel *kernel, const BatchColumn *left,
											 const BatchColumn *right, int count);

#endif
