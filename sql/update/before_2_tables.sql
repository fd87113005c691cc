-- These objects are internal.  Those that are still needed are made again below.
DROP TYPE _placement, _problem, _advice CASCADE;
DROP FUNCTION _lock_source, _finishing, _holders, _create_there, _mark, deliver_blocks, _find_column,
	_obstacle_query, _check_table, _check_servers, _free_stem, _copy_grants, _replace;

