\echo Use "CREATE EXTENSION join_opt" to load this file. \quit
