"""Statements whose triggers, functions and foreign keys read and write meanwhile."""
