-- The view gets more columns from a new function.  It is not dropped, as users' views may read it.
ALTER FUNCTION _stat_joins RENAME TO _former_stat_joins;

