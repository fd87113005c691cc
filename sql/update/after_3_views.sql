DROP FUNCTION _former_stat_joins;

