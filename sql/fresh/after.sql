
CREATE EVENT TRIGGER join_opt_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION before_drop();

ALTER EVENT TRIGGER join_opt_before_drop ENABLE ALWAYS;
