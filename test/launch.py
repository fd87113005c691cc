"""Runs a command's module, and tells of a failure outside it without a traceback.

Usage: launch.py MODULE [ARGUMENT...]. This file imports only the standard library,
so that it can also explain a missing module.
"""

import os
import runpy
import signal
import sys


def _explanation(error: Exception) -> str | None:
    """What to tell the user, or None if the error is a bug in our Python."""
    if isinstance(error, ModuleNotFoundError):
        return f"{sys.executable} lacks the module {error.name}."
    # The harness raises a bare RuntimeError when a program that it runs has failed.
    if type(error) is RuntimeError or isinstance(error, OSError):
        return str(error)
    if type(error).__module__.startswith("psycopg2"):
        return f"PostgreSQL reports: {error}"
    return None


def main() -> None:
    del sys.argv[0]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        explanation = _explanation(error)
        if explanation is None or os.environ.get("JOIN_OPT_TRACEBACK"):
            raise
        sys.exit(f"test/run: {explanation.rstrip()}")


if __name__ == "__main__":
    main()
