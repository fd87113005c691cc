"""Who owns the harness's files and processes, and how they are sure to end."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def exit_on_signals() -> None:
    """Turn the signals that would skip every `finally` into an ordinary exit."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """A temporary directory that the servers' account can enter."""
    exit_on_signals()
    with tempfile.TemporaryDirectory(prefix="join_opt-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def _server_account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root; anyone else runs it as themselves."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def make_server_directory(path: Path) -> None:
    """Create a directory that the servers may write to."""
    path.mkdir(parents=True, exist_ok=True)
    if account := _server_account():
        shutil.chown(path, account.pw_uid, account.pw_gid)


def as_server_account(command: Sequence[str | Path]) -> list[str | Path]:
    """Wrap a command so that it runs unprivileged and cannot outlive this thread.

    SIGQUIT is PostgreSQL's immediate shutdown, so even a SIGKILL of the harness
    leaves no server running.
    """
    prefix: list[str | Path] = ["setpriv", "--pdeathsig=QUIT"]
    if account := _server_account():
        prefix += [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}"]
        prefix += ["--clear-groups"]
    return [*prefix, *command]


def run_quietly(command: Sequence[str | Path], **options: Any) -> str:
    """Return a command's output, which is shown only if it fails."""
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stdout}")
    return str(result.stdout)
