"""Finds out what a project's tests miss.

It sets the project up once. Then, in a fork for each, it plants twenty small bugs and runs the tests. The patch of each
bug that the tests let through is saved: that is a test still to be written. No file of the project changes.

    python3 mutants.py --project ~/src/app --setup 'npm ci' --test 'npm test' --out /tmp/missed src/parse.js
"""

import argparse
import re
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import ws_sandbox

OPPOSITES = {b"==": b"!=", b"!=": b"==", b"<": b">=", b">": b"<=", b"+": b"-", b"and": b"or", b"&&": b"||"}
OPERATOR = re.compile(b"(?<= )(" + b"|".join(map(re.escape, OPPOSITES)) + b")(?= )")
COMMENT = re.compile(rb"\s*(#|//|\*)")


class Bug(NamedTuple):
    path: str
    line: int
    content: bytes  # of the whole file


def bugs_in(path: str, source: bytes) -> Iterator[Bug]:
    lines = source.splitlines(keepends=True)
    for index, line in enumerate(lines):
        wrong = OPERATOR.sub(lambda match: OPPOSITES[match[0]], line, count=1)
        if wrong != line and not COMMENT.match(line):
            yield Bug(path, index + 1, b"".join([*lines[:index], wrong, *lines[index + 1 :]]))


def patch_if_missed(base: ws_sandbox.Workspace, number: int, bug: Bug, test: str) -> bytes | None:
    fork = base.fork(f"{base.name}-{number}")
    try:
        fork.write(bug.path, bug.content)
        passed = fork.run(test, timeout=120).exit_code == 0
        return fork.patch(bug.path, since=base) if passed else None
    finally:
        fork.discard(purge=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds out what a project's tests miss.")
    parser.add_argument("files", nargs="+", help="source files to plant bugs in")
    parser.add_argument("--project", default=".")
    parser.add_argument("--setup", default="true", help="a script that installs what the tests need")
    parser.add_argument("--test", required=True, help="a script that runs the tests")
    parser.add_argument("--out", type=Path, required=True, help="a directory for the patches")
    parser.add_argument("--image", default="", help="an OCI image to run in")
    parser.add_argument("--at", default="", help="the project's path in the image")
    parser.add_argument("--count", type=int, default=20)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    with ws_sandbox.Project(args.project, image=args.image, at=args.at) as project:
        base = project.workspace(f"mutants-{uuid.uuid4().hex[:6]}")
        try:
            base.run(args.setup, check=True)
            base.run(args.test, check=True)
            bugs = [bug for path in args.files for bug in bugs_in(path, base.read(path))]
            bugs = bugs[:: max(len(bugs) // args.count, 1)][: args.count]
            with ThreadPoolExecutor(4) as pool:
                jobs = [pool.submit(patch_if_missed, base, number, bug, args.test) for number, bug in enumerate(bugs)]
                for number, (bug, job) in enumerate(zip(bugs, jobs, strict=True)):
                    patch = job.result()
                    print(f"{bug.path}:{bug.line}: {'caught' if patch is None else 'missed'}")
                    if patch is not None:
                        (args.out / f"{number}.patch").write_bytes(patch)
        finally:
            base.discard(purge=True)


if __name__ == "__main__":
    main()
