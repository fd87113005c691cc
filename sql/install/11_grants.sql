-- Whatever the default privileges of the role that installs them.  The functions that need a
-- superuser check for one, and the others run with the caller's rights.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA join_opt TO PUBLIC;
REVOKE EXECUTE ON FUNCTION stat_joins_reset FROM PUBLIC;
