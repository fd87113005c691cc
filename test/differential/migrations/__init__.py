"""DDL among writes and queries, on managed tables and on ordinary ones."""
