/*
 * settings.h
 *	  The join_opt.* settings.  A worker reads only its own max_data_connections.  The
 *	  coordinator reads the others, and tells a worker what it needs with each stage.
 */
#ifndef JOIN_OPT_SETTINGS_H
#define JOIN_OPT_SETTINGS_H

typedef enum Strategy
{
	STRATEGY_AUTO,
	STRATEGY_BROADCAST,
	STRATEGY_SHUFFLE,
	STRATEGY_COLOCATED
} Strategy;

typedef enum JoinMethod
{
	METHOD_AUTO,
	METHOD_HASH,
	METHOD_MERGE,
	METHOD_NESTED_LOOP
} JoinMethod;

typedef enum Compression
{
	COMPRESSION_AUTO,
	COMPRESSION_LZ4,
	COMPRESSION_OFF
} Compression;

/* The most buckets that a shuffle can have, and so the bound of shuffle_partitions. */
#define ROUTING_MAX_BUCKETS 4096

typedef struct Settings
{
	bool enabled;
	int strategy;			 /* a Strategy */
	int join_method;		 /* a JoinMethod */
	int broadcast_threshold; /* kB, or -1 */
	int max_broadcast_size;	 /* kB */
	int broadcast_timeout;	 /* ms, or 0 */
	int shuffle_partitions;
	int compression;		  /* a Compression */
	int direct_threshold;	  /* kB */
	int max_data_connections; /* or -1 */
	bool adaptive;
	int adaptive_broadcast_threshold; /* kB, or -1 */
	int advisory_partition_size;	  /* kB */
	bool skew_join;
	double skew_factor;
	int skew_threshold; /* kB */
	bool runtime_filters;
	bool dynamic_pruning;
	bool batch_execution;
	bool column_cache;
	int column_cache_size; /* kB */
	bool eager_cache;
	bool log_decisions;
	bool atomic_commit;
} Settings;

extern Settings join_opt_settings;

extern void settings_init(void);

/* Formats a size as users write it in a setting, such as "10 MB". */
extern char *settings_format_size(double bytes);

#endif
