"""Runs the suites with every server under valgrind.  It takes their arguments."""

import os
import shutil
import sys

import suites
from harness import scratch_directory
from harness.installation import REPOSITORY
from harness.lifetime import make_server_directory


def main() -> int:
    sys.argv[1:] = sys.argv[1:] or ["regress"]
    with scratch_directory() as scratch:
        make_server_directory(scratch)
        suppressions = shutil.copy(REPOSITORY / "test" / "valgrind.supp", scratch)
        os.environ["JOIN_OPT_WRAPPER"] = (
            "valgrind --quiet --leak-check=no --vgdb=no --read-inline-info=no"
            f" --suppressions={suppressions} --log-file={scratch}/%p.log"
        )
        status = suites.main()
        logs = [log.read_text() for log in scratch.glob("*.log")]

    reports = [log for log in logs if log]
    print(
        *reports[:10],
        f"valgrind: {len(logs)} processes, {len(reports)} with a report",
        sep="\n",
    )
    return 1 if status or reports or not logs else 0


if __name__ == "__main__":
    sys.exit(main())
