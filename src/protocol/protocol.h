/*
 * protocol.h
 *	  What the coordinator asks of a worker over the control channel, and the replies.
 */
#ifndef JOIN_OPT_PROTOCOL_H
#define JOIN_OPT_PROTOCOL_H

#include "exchange/secret.h"
#include "exchange/writer.h"
#include "base/settings.h"

/* Goes up with any change to the messages or the blocks. */
#define PROTOCOL_VERSION 2

/* A stage's output up to this size comes back in its reply. */
#define INLINE_BYTES (64 * 1024)

/* postgres_fdw cannot cancel a send that is much larger than this. */
#define CONTROL_CHUNK_BYTES (512 * 1024)

typedef enum RequestKind
{
	REQUEST_HELLO,	 /* describe yourself */
	REQUEST_RUN,	 /* run a stage */
	REQUEST_PULL,	 /* copy parts of your peers' spools */
	REQUEST_MERGE,	 /* merge the versions of a key filter's slice */
	REQUEST_OPEN,	 /* make an inbox */
	REQUEST_CACHE,	 /* cache the blocks of a filled inbox */
	REQUEST_READ,	 /* return a chunk of a spool */
	REQUEST_WRITE,	 /* fill a chunk of an inbox */
	REQUEST_RELEASE, /* nothing but the release that every request carries */
	REQUEST_UNPIN,	 /* let reads see all changes again; see stage/pin.c */
	REQUEST_SEATS,	 /* grant seats to data connections, and take others back */
	REQUEST_ADMIT,	 /* make the role that moves blocks */
	REQUEST_LINK,	 /* store or drop the way to peers */
	REQUEST_DISMISS	 /* undo the last two */
} RequestKind;

typedef struct Hello
{
	int protocol; /* if it is not ours, the rest is unset */
	int major_version;
	int encoding;
	int platform;	 /* equal where hashes and raw values mean the same */
	char *collation; /* equal where the default collations are */
	char *database;
	char *identity;	 /* equal where two servers lead to one database */
	uint64 instance; /* equal for the databases of one running PostgreSQL */
	bool is_standby;
	Secret sealing_key;
} Hello;

/* A range of one part of a worker's spool. */
typedef struct Extent
{
	int spool;
	int part;
	int64 offset;
	int64 size;
} Extent;

/* A spool that a worker holds until it is released or its transaction ends. */
typedef struct SpoolHandle
{
	int id; /* 0 for none */
	Ticket ticket;
} SpoolHandle;

/* Leave for one data connection to a server; see worker/seats.c. */
typedef struct Seat
{
	int number;		  /* from 1; 0 if none was granted */
	int key;		  /* says whose connection it is */
	bool is_occupied; /* a connection with this key was open when it was granted */
	bool is_lasting;  /* it may be held during a stage, and its connection stay open */
} Seat;

/* Why a server grants no more seats. */
typedef enum Shortage
{
	SHORTAGE_OF_FREE_SEATS, /* the only one that passes soon */
	SHORTAGE_OF_SLOTS,
	SHORTAGE_BY_SETTING
} Shortage;

/* What a data connection asks for, besides the ticket. */
typedef struct Fetch
{
	Seat seat;
	List *extents;
} Fetch;

typedef struct Pull
{
	char *link; /* names the peer */
	Seat seat;
	Sealed ticket;
	List *extents;
} Pull;

typedef struct Pulled
{
	int spool;	   /* its one part has the pull's extents, in order */
	char *failure; /* NULL on success */
} Pulled;

/* The rows behind the join_opt.exchange() that has this step in its alias. */
typedef struct StageInput
{
	int step;
	int64 rows;
	Bytes blocks;
	List *extents;	/* of spools that the worker holds */
	List *pulls;	/* to fetch while the stage runs */
	List *segments; /* never sent: any others, once the server knows where they lie */
} StageInput;

/*
 * What a worker's planner may do with a parameter.  If it computed with one as it does
 * with a constant, it could raise an error in a branch that no row takes.
 */
typedef enum ParameterUse
{
	PARAMETER_ESTIMATED, /* it serves estimates, as the result of a stable call does */
	PARAMETER_CONSTANT,	 /* keys that we made, which are only compared */
	PARAMETER_OPAQUE,	 /* nothing, as with the result of a subquery */
	PARAMETER_PENDING	 /* it has no value yet; see executor/parameters.c */
} ParameterUse;

typedef struct StageParameter
{
	char *type;
	char *value; /* NULL for NULL */
	ParameterUse use;
} StageParameter;

/* What the worker's planner has no statistics for. */
typedef struct ColumnEstimate
{
	int step;
	int column;		 /* from 1 */
	double distinct; /* as in pg_statistic: negative is a fraction of the rows */
} ColumnEstimate;

/* What a stage that is an INSERT, an UPDATE or a DELETE has besides; see change.c. */
typedef struct Change
{
	bool pins_reads;   /* later reads are not to see it, until REQUEST_UNPIN */
	int moved_columns; /* of each deleted row, that are to be inserted elsewhere; or 0 */

	/* For the rows of a COPY: the table that it names, and a uint64 for each row. */
	char *copied_table;
	Bytes lines;
} Change;

/* What the coordinator has, and the stage's SQL relies on; see base/traits.h. */
typedef struct StageTrait
{
	char *name;
	char *description;
} StageTrait;

typedef struct StageRequest
{
	char *sql;
	bool is_change;
	Change change;
	char *input_modes; /* see stage/session_modes.h */
	List *traits;
	List *parameters;
	List *inputs;
	List *filter_inputs; /* likewise: the slices of large key filters, by source */
	List *estimates;
	OutputSpec output;
	int64 output_limit;		/* give up past this many raw bytes; 0 for never */
	int64 as_of;			/* it reads as of this Reply.command; 0 for now */
	bool may_reorder;		/* its joins, since an input is far from its estimate */
	bool groups_may_repeat; /* it ends in a partial aggregate */
	JoinMethod join_method;
	bool batch_execution;
	bool column_cache;
	bool report_joins;

	/* These are never sent, but set for a stage that the coordinator runs itself. */
	Oid reader; /* whose user mappings read the shards */
	StageParameter *(*evaluate_parameter)(void *owner, int number); /* a pending one */
	void *owner;
} StageRequest;

/* A join in a worker's plan, known by the steps that feed its two sides. */
typedef struct JoinReport
{
	JoinMethod method;
	List *outer_steps;
	List *inner_steps;
} JoinReport;

typedef struct StageReport
{
	bool lacks_input;	   /* a pull failed, and the stage came to nothing */
	int reached_parameter; /* likewise, as a row needed this pending one; or 0 */
	bool may_not_repeat;   /* it read a view or the like, whose rows may vary */
	List *buckets;		   /* of BucketSize */
	Bytes blocks;		   /* bucket after bucket, if the reply has no spool */
	bool is_one_file;	   /* the spool has them likewise, in one part */
	KeySummary keys;
	SpoolHandle filter; /* holds its filter's slices in its stead, if that is large */
	int64 filter_size;
	List *joins; /* lower ones first */
	int64 rows_written;
	int64 cached_rows;
	int64 spilled_bytes;
	int64 peak_bytes; /* of its hash tables together */
} StageReport;

/* How to reach a worker's data channel. */
typedef struct Link
{
	char *name;
	char *address; /* a connection string; NULL drops the link */
	char *role;
	Sealed password;
} Link;

typedef struct Request
{
	RequestKind kind;
	List *release; /* ids of spools to remove afterwards */
	StageRequest stage;
	List *pulls;
	StageInput slices; /* for MERGE */
	List *extents;	   /* for READ */
	Extent extent;	   /* for WRITE; OPEN uses its size, and CACHE its spool */
	Bytes bytes;
	List *digests;		  /* for OPEN: of the blocks to come, which may be cached */
	List *returned_seats; /* for SEATS: their numbers */
	List *seat_keys;	  /* likewise: one for each seat that is wanted */
	List *links;
} Request;

typedef struct Reply
{
	RequestKind kind;
	Hello hello;
	SpoolHandle spool; /* for RUN, MERGE and OPEN */
	List *missing;	   /* the positions of the digests that were not cached */
	StageReport stage;
	List *pulled;
	List *seats; /* a Seat for each key */
	Shortage shortage;
	int64 command; /* for RELEASE: the first that reads do not see yet, plus 1 */
	Bytes bytes;
	char *role;
	Secret password;
} Reply;

extern void fetch_wire(Wire *wire, void *object);

/*
 * Appends a copy of the extent, or lengthens the last one if it ends where that starts.
 */
extern List *extents_append(List *extents, Extent extent);
extern int64 extents_size(const List *extents);

extern void column_estimate_wire(Wire *wire, void *object);

/* An unpacked message points into the bytes. */
extern Bytes request_pack(Request *request);
extern void request_unpack(Bytes message, Request *request);
extern Bytes reply_pack(Reply *reply);
extern void reply_unpack(Bytes message, Reply *reply);

/* The handshake's greeting travels as base64, which all releases understand. */
extern text *request_to_text(Request *request);
extern void request_from_text(const text *message, Request *request);
extern text *reply_to_text(Reply *reply);
extern void reply_from_text(const text *message, Reply *reply);

#endif
