"""make demo and make test install what Debian lacks, and explain their failures.

Debian's programs are mocks here, on a PATH that has none of the real ones.
"""

import os
import shutil
import subprocess

import pytest

from harness import scratch_directory
from harness.installation import REPOSITORY, with_assertions

REAL = "bash cat dirname grep ln make realpath tail touch".split()

MOCKS = {
    "id": 'echo "$USER_ID"',
    "dpkg-query": "[[ -e $ROOT/installed/${!#} ]] && echo installed",
    "install": "cat >$ROOT/cluster.conf",
    "rm": ": >$ROOT/cluster.conf",
    "python": 'echo "ran ${*:2}"',
    "apt-get": """
        [[ $2 == install ]] || exit 0
        [[ ! -e $ROOT/offline ]] || { echo "E: Unable to fetch"; exit 100; }
        unpack "${@:4}"
    """,
    # As in Debian, pg_config and PGXS come with the client.
    "unpack": """
        cd $ROOT
        for package; do
            touch installed/$package
            case $package in
            postgresql) unpack postgresql-15 ;;
            postgresql-server-dev-all) unpack postgresql-server-dev-15 ;;
            postgresql-client-15) ln -sf ../pg_config bin/; touch pgxs.mk ;;
            postgresql-server-dev-15) unpack postgresql-client-15; touch postgres.h ;;
            postgresql-15)
                unpack postgresql-client-15
                touch usr/lib/postgresql/15/bin/postgres
                grep -qs 'create_main_cluster = false' cluster.conf || touch cluster
            esac
        done
    """,
    "../pg_config": """
        case $1 in
        --bindir) echo $ROOT/usr/lib/postgresql/15/bin ;;
        --includedir-server) echo $ROOT ;;
        --pgxs) echo $ROOT/pgxs.mk ;;
        esac
    """,
}


def write_script(path, body):
    path.write_text(f"#!{shutil.which('bash')}\n{body}\n")
    path.chmod(0o755)


def make(goal, environment):
    # The ARGS of the make that runs this test would start this test again.
    result = subprocess.run(
        ["make", "-s", "-C", REPOSITORY, goal, "ARGS="],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert "Traceback" not in result.stdout
    return result.returncode, result.stdout


class Debian:
    def __init__(self, root):
        self.root = root
        for directory in ("bin", "installed", "usr/lib/postgresql/15/bin"):
            (root / directory).mkdir(parents=True)
        for program in REAL:
            (root / "bin" / program).symlink_to(shutil.which(program))
        for program, body in MOCKS.items():
            write_script(root / "bin" / program, body)
        self.environment = {
            "PATH": str(root / "bin"),
            "ROOT": str(root),
            "PYTHON": "python",
            "USER_ID": "0",
        }

    def unpack(self, *packages):
        subprocess.run(["unpack", *packages], env=self.environment, check=True)
        (self.root / "cluster").unlink(missing_ok=True)

    def make(self, goal):
        return make(goal, self.environment)


@pytest.fixture
def debian(tmp_path):
    return Debian(tmp_path)


@pytest.mark.parametrize("goal, module", [("demo", "demo"), ("test", "suites")])
@pytest.mark.parametrize(
    "present",
    [[], ["postgresql-client-15"], ["postgresql-15"], ["postgresql-server-dev-15"]],
    ids=["nothing", "client", "server", "headers"],
)
def test_the_rest_of_postgresql_is_installed(debian, present, goal, module):
    debian.unpack(*present)
    status, output = debian.make(goal)
    assert (status, output.splitlines()[-1]) == (0, f"ran {module}")
    assert (debian.root / "postgres.h").exists()
    assert (debian.root / "usr/lib/postgresql/15/bin/postgres").exists()
    assert not (debian.root / "cluster").exists()
    assert debian.make(goal) == (0, f"ran {module}\n")


def test_without_root_the_command_to_install_is_shown(debian):
    debian.unpack("postgresql-15")
    debian.environment["USER_ID"] = "1000"
    status, output = debian.make("demo")
    assert status != 0 and "ran" not in output

    # Doing just as it says is enough.
    packages = output.partition("apt-get install ")[2].partition("'")[0].split()
    assert "postgresql-server-dev-15" in packages
    debian.unpack(*packages)
    assert debian.make("demo") == (0, "ran demo\n")


def test_a_failed_download_is_explained(debian):
    (debian.root / "offline").touch()
    status, output = debian.make("test")
    assert status != 0
    assert "E: Unable to fetch\nCould not install " in output


@pytest.mark.parametrize(
    "present, advice",
    [
        ([], "install PostgreSQL, or"),
        (["postgresql-15"], "install PostgreSQL's server headers, or"),
        (["postgresql-server-dev-15"], "install PostgreSQL's server, or"),
    ],
)
def test_another_system_is_told_what_it_lacks(debian, present, advice):
    debian.unpack(*present)
    (debian.root / "bin/dpkg-query").unlink()
    status, output = debian.make("demo")
    assert status != 0 and advice in output


@pytest.fixture
def breaking():
    """Runs the real make demo or make test, in which one program fails."""
    with scratch_directory() as mocks:

        def run(goal, program, body):
            write_script(mocks / program, body)
            environment = {
                **with_assertions(),
                "MAKEFLAGS": "",
                "JOIN_OPT_TRACEBACK": "",
            }
            environment["PATH"] = f"{mocks}:{os.environ['PATH']}"
            write_script(mocks / "dpkg-query", "echo installed")
            return make(goal, environment)

        yield run


@pytest.mark.parametrize("goal", ["demo", "test"])
def test_a_failed_build_is_a_message(breaking, goal):
    real = shutil.which("make")
    body = f'[[ $* != *DESTDIR=* ]] && exec {real} "$@"; echo "no space left"; exit 2'
    status, output = breaking(goal, "make", body)
    assert status != 0 and "failed:\nno space left" in output


@pytest.mark.parametrize("goal", ["demo", "test"])
def test_a_failed_initdb_is_a_message(breaking, installation, goal):
    status, output = breaking(goal, "setpriv", "echo 'initdb: bad locale'; exit 1")
    assert status != 0 and "failed:\ninitdb: bad locale" in output
