"""`python -m vramscope run`: the same as `vramscope run`, for a machine that has only this package."""

from __future__ import annotations

import argparse
import itertools
import os
import secrets
import shutil
import sys
import sysconfig

from ._options import MAX_ENTRIES, VARIABLE, Options


def dry_run() -> None:
    """Only the program itself has the stand-in driver."""
    if not (
        binary := shutil.which("vramscope", path=sysconfig.get_path("scripts")) or shutil.which("vramscope")
    ):
        sys.exit("vramscope: a dry run needs the vramscope program. Install the wheel that has it.")
    os.execv(binary, [binary, *sys.argv[1:]])


def main() -> None:
    if "--dry" in itertools.takewhile(lambda word: word != "--", sys.argv):
        dry_run()
    parser = argparse.ArgumentParser("python -m vramscope")
    run = parser.add_subparsers(required=True, dest="run").add_parser("run", help="record an unedited script")
    run.add_argument("-o", "--output", default="profile.pkl", metavar="FILE", type=os.path.abspath)
    run.add_argument("--skip", type=int, default=0, metavar="N", help="optimizer steps to leave out")
    run.add_argument("--steps", type=int, metavar="N", help="optimizer steps to record")
    run.add_argument("--server", default=os.environ.get("VRAMSCOPE_SERVER"), metavar="URL", help="upload it")
    run.add_argument("--title", help="what the server's library calls it")
    run.add_argument("--job", metavar="NAME", help="add the upload to this job's history")
    run.add_argument("--no-source", dest="source", action="store_false", help="leave out your lines' text")
    run.add_argument(
        "--max-entries", type=int, default=MAX_ENTRIES, metavar="N", help="latest events to keep"
    )
    run.add_argument("command", nargs="+", metavar="-- COMMAND")
    arguments = vars(parser.parse_args())
    command = arguments.pop("command")
    del arguments["run"]
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
    try:
        os.environ[VARIABLE] = Options(**arguments, run_key=secrets.token_hex(16)).to_json()
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        sys.exit(f"vramscope: cannot run {command[0]}: {error}")


if __name__ == "__main__":
    main()
