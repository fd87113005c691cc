-- These objects are internal.  Those that are still needed are made again below.
DROP TYPE _placement, _problem, _advice CASCADE;
DROP FUNCTION _lock_source, _finishing, _holders, _create_there, _mark, deliver_blocks;

