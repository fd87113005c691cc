/*
 * workers.c
 *	  The planner's view of the workers.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "base/traits.h"
#include "deparse/version.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "protocol/stage_plan.h"
#include "remote/handshake.h"
#include "remote/likeness.h"
#include "remote/link.h"

static List *known_workers = NIL;

int
workers_number(PlannerInfo *root, RelOptInfo *shard)
{
	/*
	 * A view's tables are read as the view's owner.  That is another user mapping, and
	 * so another connection with a number of its own, unless the owner is the current
	 * user.
	 */
	Worker wanted = {shard->serverid,
					 shard->userid == GetUserId() ? InvalidOid : shard->userid,
					 planner_rt_fetch(shard->relid, root)->relid};
	MemoryContext caller;
	ListCell *cell;

	foreach (cell, known_workers)
	{
		Worker *worker = lfirst(cell);

		if (worker->server == wanted.server && worker->user == wanted.user)
		{
			worker->table = wanted.table;
			return foreach_current_index(cell);
		}
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	known_workers =
		lappend(known_workers, memcpy(palloc(sizeof(Worker)), &wanted, sizeof(Worker)));
	MemoryContextSwitchTo(caller);
	return list_length(known_workers) - 1;
}

Worker
workers_get(int number)
{
	Worker worker = *(Worker *) list_nth(known_workers, number);

	worker.is_plain = handshake_facts(&worker)->problem != NULL;
	return worker;
}

int
workers_find_plain(Bitmapset *workers)
{
	foreach_member (number, workers)
		if (workers_get(number).is_plain)
			return number;
	return -1;
}

static List *
as_list(Bitmapset *workers)
{
	List *list = NIL;

	foreach_member (number, workers)
		list = lappend(list, list_nth(known_workers, number));
	return list;
}

static Reason *
blame(const Worker *worker, ReasonKind kind, const char *complaint)
{
	return reason_make(kind, "server \"%s\" %s", worker_name(worker), complaint);
}

static bool
has_mapping(const Worker *worker, Oid user)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(user),
								 ObjectIdGetDatum(worker->server));
}

static const Reason *
meet(Bitmapset *workers, bool may_ask)
{
	List *list = as_list(workers);
	ListCell *cell;

	foreach (cell, list)
		if (!has_mapping(lfirst(cell), worker_user(lfirst(cell))) &&
			!has_mapping(lfirst(cell), InvalidOid))
			return blame(lfirst(cell), REASON_UNFIT_WORKER, "has no user mapping");
	if (may_ask)
		handshake_meet(list);
	foreach (cell, may_ask ? NIL : list)
		handshake_presume(lfirst(cell));
	foreach (cell, list)
		if (handshake_facts(lfirst(cell))->is_too_old)
			return blame(lfirst(cell), REASON_UNFIT_WORKER,
						 "is older than PostgreSQL 13");
	return NULL;
}

const Reason *
workers_meet(Bitmapset *workers)
{
	attempt_note_needed_workers(workers);
	return meet(workers, true);
}

const Reason *
workers_presume(Bitmapset *workers)
{
	return meet(workers, false);
}

/* The option is the administrator's word that the server has the extension. */
static bool
lists_extension(const Worker *worker, Oid extension)
{
	char *option = link_option(GetForeignServer(worker->server)->options, "extensions");
	List *names = NIL;
	ListCell *cell;

	if (option != NULL)
		(void) SplitIdentifierString(pstrdup(option), ',', &names);
	foreach (cell, names)
		if (get_extension_oid(lfirst(cell), true) == extension)
			return true;
	return false;
}

static const Reason *
check_listed(const Worker *worker, List *extensions)
{
	ListCell *cell;

	foreach (cell, extensions)
		if (!lists_extension(worker, lfirst_oid(cell)))
		{
			char *name = get_extension_name(lfirst_oid(cell));
			Reason *reason =
				blame(worker, REASON_UNLISTED_EXTENSION,
					  psprintf("does not list \"%s\" in its extensions option", name));

			reason->object = name;
			return reason;
		}
	return NULL;
}

static const Reason *
blame_plain(const Worker *worker, const char *purpose)
{
	Reason *reason = blame(worker, REASON_PLAIN_WORKER,
						   psprintf("%s, which %s needs; install it there",
									handshake_facts(worker)->problem, purpose));

	reason->object = worker_name(worker);
	return reason;
}

static const Reason *
lack_library(Bitmapset *workers, const char *purpose)
{
	int number = workers_find_plain(workers);

	return number < 0 ? NULL : blame_plain(list_nth(known_workers, number), purpose);
}

static bool
is_lookup(const Candidate *side)
{
	return side->kind == CANDIDATE_SHUFFLE &&
		   ((Candidate *) linitial(side->inputs))->lookup != NULL;
}

/* Rows reach a plain worker through the coordinator, as text, so they must be few. */
static const Reason *
check_exchanges(const Candidate *candidate, bool in_lookup)
{
	const Reason *problem = NULL;
	ListCell *cell;

	if (candidate_is_exchange(candidate))
	{
		const Candidate *input = linitial(candidate->inputs);

		if (candidate->kind == CANDIDATE_SHUFFLE && !candidate_is_local(input) &&
			!in_lookup)
			problem = lack_library(
				bms_union(input->placement.workers, candidate->placement.workers),
				"a shuffle");
		else if (candidate_bytes(input) > PLAIN_INPUT_BYTES)
			problem = lack_library(
				candidate->placement.workers,
				psprintf("sending it over %s", settings_format_size(PLAIN_INPUT_BYTES)));
	}

	in_lookup =
		candidate->kind == CANDIDATE_JOIN &&
		(is_lookup(linitial(candidate->inputs)) || is_lookup(lsecond(candidate->inputs)));
	foreach (cell, candidate->inputs)
		if (problem == NULL)
			problem = check_exchanges(lfirst(cell), in_lookup);
	return problem;
}

static const Reason *
check_version(const Worker *worker, const Needs *needs)
{
	int version = handshake_facts(worker)->major_version;
	ReasonKind kind = needs->newest.classId == ProcedureRelationId ? REASON_UNFIT_FUNCTION
																   : REASON_UNFIT_WORKER;

	if (version_reads_alike(version, needs->alike_since))
		return NULL;
	return blame(worker, kind,
				 psprintf("runs PostgreSQL %d, where %s may differ", version,
						  getObjectDescription(&needs->newest, false)));
}

static const Reason *
check_likeness(const Worker *worker, const Needs *needs)
{
	const WorkerFacts *facts = handshake_facts(worker);

	if (needs->same_encoding && !facts->same_encoding)
		return blame(worker, REASON_UNFIT_WORKER, "has another encoding");
	if (needs->same_collation && !facts->same_collation)
		return blame(worker, REASON_UNFIT_WORKER, "has another default collation");
	return check_version(worker, needs);
}

const Reason *
workers_check_writer(const Worker *worker, const Needs *needs)
{
	const Reason *problem;

	if (handshake_facts(worker)->problem != NULL)
		return blame_plain(worker, "a write in bulk");
	problem = check_likeness(worker, needs);
	return problem != NULL ? problem : check_listed(worker, needs->extensions);
}

/* The caller must have called workers_meet() for these workers. */
static const Reason *
check_needs(Bitmapset *workers, const Needs *needs)
{
	const Reason *problem = NULL;

	if (needs_is_empty(needs))
		return NULL;
	if (needs->library)
		problem = lack_library(workers, needs->traits != NIL
											? "a stable function or a named collation"
											: "this form of statement");
	foreach_member (number, workers)
		if (problem == NULL)
			problem = check_likeness(list_nth(known_workers, number), needs);
	return problem;
}

static const Reason *
check_all_listed(Bitmapset *workers, List *extensions)
{
	const Reason *problem = NULL;

	foreach_member (number, extensions != NIL ? workers : NULL)
		if (problem == NULL)
			problem = check_listed(list_nth(known_workers, number), extensions);
	return problem;
}

/* Nothing checks a stock plan when it starts, so nothing can be presumed for one. */
bool
workers_meet_stock_needs(PlannerInfo *root, RelOptInfo *shard, const Needs *needs)
{
	int number = workers_number(root, shard);
	Bitmapset *worker = bms_make_singleton(number);

	if (needs->library || check_all_listed(worker, needs->extensions) != NULL ||
		(!handshake_is_known(list_nth(known_workers, number)) &&
		 shards_may_be_pruned(root, shard)))
		return false;
	return meet(worker, true) == NULL && check_needs(worker, needs) == NULL;
}

List *
workers_traits(const Candidate *candidate)
{
	List *traits = candidate->needs.traits;
	ListCell *cell;

	foreach (cell, candidate->needs.extensions)
		if (check_all_listed(candidate->all_workers, list_make1_oid(lfirst_oid(cell))))
			traits = traits_add(traits, psprintf(TRAIT_EXTENSION "%s",
												 get_extension_name(lfirst_oid(cell))));
	return traits;
}

static const Reason *
blame_trait(const Worker *worker, const char *trait)
{
	Reason *reason = blame(worker, REASON_UNFIT_WORKER,
						   psprintf("does not agree with this session on %s", trait));

	if (strncmp(trait, TRAIT_EXTENSION, strlen(TRAIT_EXTENSION)) == 0)
	{
		reason->kind = REASON_MISSING_EXTENSION;
		reason->object = pstrdup(trait + strlen(TRAIT_EXTENSION));
	}
	return reason;
}

/*
 * Describing all time zones takes a while, so that waits until the plan is sure to win.
 */
static const Reason *
check_traits(const Candidate *candidate, bool is_winner)
{
	List *traits = workers_traits(candidate);

	if (traits == NIL)
		return NULL;
	if (workers_find_plain(candidate->all_workers) < 0)
		likeness_ask(as_list(attempt_needed_among(candidate->all_workers)),
					 is_winner
						 ? traits
						 : list_delete(list_copy(traits), makeString(TRAIT_ALL_ZONES)));

	/* Asking may have shown that a worker has lost the extension. */
	if (workers_find_plain(candidate->all_workers) >= 0)
		return candidate->needs.traits != NIL
				   ? check_needs(candidate->all_workers, &candidate->needs)
				   : check_all_listed(candidate->all_workers,
									  candidate->needs.extensions);
	foreach_member (number, candidate->all_workers)
	{
		const Worker *worker = list_nth(known_workers, number);
		const char *trait = likeness_difference(worker, traits);

		if (trait != NULL)
			return blame_trait(worker, trait);
	}
	return NULL;
}

static int
version_of(int number)
{
	return handshake_facts(list_nth(known_workers, number))->major_version;
}

static bool
all_of_version(Bitmapset *workers, int version)
{
	foreach_member (number, workers)
		if (version_of(number) != version)
			return false;
	return true;
}

/*
 * Notes the values that may reach one of the workers from a server of another version.  A
 * join that moves one side may decide to move the other while it runs, so both count.
 */
static void
note_moved_values(const Candidate *candidate, Bitmapset *workers, Needs *needs)
{
	bool moves = candidate_is_exchange(candidate);
	ListCell *cell;
	ListCell *column;

	foreach (cell, candidate->inputs)
		moves |= candidate->kind == CANDIDATE_JOIN &&
				 candidate_is_exchange((Candidate *) lfirst(cell));
	foreach (cell, candidate->inputs)
	{
		const Candidate *input = lfirst(cell);
		int source = candidate_is_local(input)
						 ? OWN_MAJOR_VERSION
						 : version_of(bms_next_member(input->placement.workers, -1));

		if (moves && !all_of_version(workers, source))
			foreach (column, input->columns)
				version_note_arrival(lfirst(column), needs);
		note_moved_values(input, workers, needs);
	}
}

const Reason *
workers_check(const Candidate *candidate)
{
	Needs needs = candidate->needs;
	const Reason *problem;

	if (!all_of_version(candidate->all_workers, OWN_MAJOR_VERSION))
		note_moved_values(candidate, candidate->all_workers, &needs);
	problem = check_needs(candidate->all_workers, &needs);
	if (problem == NULL)
		problem = check_traits(candidate, false);
	if (problem == NULL && workers_find_plain(candidate->all_workers) >= 0)
		problem = check_exchanges(candidate, false);
	return problem;
}

const Reason *
workers_confirm(const Candidate *candidate)
{
	const Reason *problem;

	handshake_confirm(as_list(attempt_needed_among(candidate->all_workers)));
	problem = workers_check(candidate);
	return problem != NULL ? problem : check_traits(candidate, true);
}
