\echo Use "ALTER EXTENSION join_opt UPDATE" to load this file. \quit

