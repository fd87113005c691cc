-- The functions that use these types are internal, and are made again below.
DROP TYPE _placement, _problem, _advice CASCADE;

