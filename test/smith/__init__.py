"""Runs SQLsmith's queries on sharded tables, looking for errors and crashes."""
