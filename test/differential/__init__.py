"""Compares join_opt with plain PostgreSQL on generated tables and queries."""
