"""Benchmarks join_opt against one node, stock postgres_fdw and Citus."""
