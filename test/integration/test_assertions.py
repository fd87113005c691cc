"""The tests run with Assert() compiled in, although the server may have none."""

import shutil

import psycopg2
import pytest

from harness import running_cluster
from harness.installation import ASSERTION_CFLAGS, REPOSITORY, configured
from harness.lifetime import run_quietly

PROBE = """
#include "postgres.h"
#include "fmgr.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(probe);

Datum probe(PG_FUNCTION_ARGS)
{
    Assert(PG_GETARG_INT32(0) > 0);
    PG_RETURN_BOOL(true);
}
"""


def test_the_library_under_test_has_its_assertions(installation):
    library = (installation.pkglibdir / "join_opt.so").read_bytes()

    # The text of a condition is in the library only if the condition is checked.
    assert b"join_is_known(type)\0" in library


def test_a_false_assertion_stops_the_server(installation, tmp_path):
    source = tmp_path / "probe.c"
    source.write_text(PROBE)
    library = installation.pkglibdir / "assertion_probe.so"
    # conda-forge's headers need the compiler that lies beside the server.
    compiler = configured("--cc")
    command = [shutil.which(compiler, path=configured("--bindir")) or compiler]
    command += ["-shared", "-fPIC", *ASSERTION_CFLAGS.split(), "-D_GNU_SOURCE"]
    command += [f"-I{REPOSITORY / 'src'}", f"-I{configured('--includedir-server')}"]
    run_quietly([*command, "-o", str(library), str(source)])

    with running_cluster(installation, workers=0) as cluster:
        session = cluster.coordinator.connect()
        session.execute(
            "CREATE FUNCTION probe(int) RETURNS bool AS 'assertion_probe' LANGUAGE C"
        )
        assert session.execute("SELECT probe(1)") == [(True,)]
        with pytest.raises(psycopg2.OperationalError):
            session.execute("SELECT probe(0)")
        assert "TRAP: " in cluster.coordinator.log()
