"""The part "sdk" of the benchmarks. It runs in a project, and prints rows of the table."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ws_sandbox

HOME = Path.home()


def server() -> Path:
    """Returns the directory in /proc of ws serve, which is this program's only child."""
    return Path("/proc", Path(f"/proc/self/task/{os.getpid()}/children").read_text().strip())


def megabytes(field: str) -> float:
    fields = dict(line.split(":", 1) for line in (server() / "status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / 1e6


def compare(work: str, ours: Callable[[int], object], baseline: str, theirs: list[str | Path], rounds: int) -> None:
    """Times the two sides by turns, so that a busy machine slows both."""
    our_times, their_times = [], []
    for number in range(rounds):
        began = time.perf_counter()
        ours(number)
        between = time.perf_counter()
        subprocess.run(theirs, check=True)
        their_times.append(time.perf_counter() - between)
        our_times.append(between - began)
    our_time, their_time = statistics.median(our_times) * 1000, statistics.median(their_times) * 1000
    memory = megabytes("VmHWM") + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"| {work} | {our_time:.1f} ms | {memory:.0f} MB ", end="")
    print(f"| {baseline} | {their_time:.1f} ms | {our_time / their_time:.2f} |", flush=True)


def commands(base: ws_sandbox.Workspace) -> None:
    here = os.getcwd()
    bwrap: list[str | Path] = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"]
    bwrap += ["--overlay-src", here, "--overlay", HOME / "up", HOME / "work", here, "true"]
    baseline = "bubblewrap, one overlay"
    compare('`run(["true"])`, warm', lambda _: base.run(["true"], check=True), baseline, bwrap, 300)
    compare("A fork and its first command", lambda n: base.fork(f"f{n}").run(["true"], check=True), baseline, bwrap, 50)


def large_file(base: ws_sandbox.Workspace) -> None:
    large = HOME / "large"
    with large.open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(1024))
    copy: list[str | Path] = ["cp", "--backup=numbered", large, HOME / "copy"]
    compare("`upload`, 1 GiB", lambda n: base.upload(large, f"large{n}"), "`cp`", copy, 3)
    compare("`download`, 1 GiB", lambda n: base.download(f"large{n}", HOME / f"back{n}"), "`cp`", copy, 3)
    base.discard(purge=True)


def growth(work: str, count: int, once: Callable[[int], object]) -> None:
    """Prints what the server holds after a fifth of the work, and after all of it."""
    held = []
    for number in range(1, count + 1):
        once(number)
        if number in (count // 5, count):
            held.append(f"{megabytes('VmRSS'):.0f} MB and {len(os.listdir(server() / 'fd'))} descriptors")
    print(f"| {work} | | {held[1]} | after a fifth of them | {held[0]} | |", flush=True)


def calls(base: ws_sandbox.Workspace) -> None:
    growth("10,000 commands", 10_000, lambda _: base.run(["true"], check=True))


def workspaces(base: ws_sandbox.Workspace) -> None:
    growth("500 workspaces", 500, lambda n: base.fork(f"w{n}").run(["true"], check=True))


if __name__ == "__main__":
    for part in commands, large_file, calls, workspaces:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with ws_sandbox.Project() as project:
                workspace = project.workspace(part.__name__)
                workspace.run("echo installed > setup", check=True)
                part(workspace)
