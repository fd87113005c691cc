"""Generates writes, and compares what they leave in the two kinds of table."""
