/*
 * usage.h
 *	  The methods by which the processes of a parallel plan add up a node's usage.
 */
#ifndef JOIN_OPT_BATCH_USAGE_H
#define JOIN_OPT_BATCH_USAGE_H

#include "batch/node.h"

static inline Size
usage_estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedUsage);
}

#define USAGE_METHODS                                                                    \
	.EstimateDSMCustomScan = usage_estimate_shared,                                      \
	.InitializeDSMCustomScan = batch_node_share_usage,                                   \
	.InitializeWorkerCustomScan = batch_node_attach_usage,                               \
	.ShutdownCustomScan = batch_node_pool_usage

#endif
