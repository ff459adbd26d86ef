"""Tests of the installed package, against the ws on PATH."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import ws_sandbox


def read_until(process: ws_sandbox.Process, wanted: bytes) -> None:
    seen = b""
    while wanted not in seen:
        chunk = process.read(timeout=60)
        assert chunk is not None, f"the output ended without {wanted!r}: {seen!r}"
        seen += chunk.data


class InProject(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True)))
        self.root = self.home / "project"
        self.root.mkdir()
        (self.root / "a").write_text("one\n")
        self.enterContext(mock.patch.dict(os.environ, HOME=str(self.home), WS_HOME=str(self.home / "state")))


class Blocking(InProject):
    def setUp(self) -> None:
        super().setUp()
        self.project = self.enterContext(ws_sandbox.Project(self.root))
        self.space = self.project.workspace("base")

    def test_run(self) -> None:
        data = os.urandom(2 << 20)
        self.space.write("sub/file", "")
        script = 'cat; printf %s "$A$B${PWD##*/}" >&2; exit 3'
        space = self.project.workspace("base", env={"A": b"\xff"})
        result = space.run(script, stdin=data, cwd="sub", env={"B": "é"})
        self.assertEqual((result.exit_code, result.stderr, result.step), (3, b"\xff" + "ésub".encode(), 2))
        self.assertEqual(result.stdout, data)
        self.assertEqual(space.run(["printf", "%s", b"\xfe $A"]).stdout, b"\xfe $A")
        self.assertEqual(space.run(["true"], stdin=data).exit_code, 0)
        self.assertEqual(space.run(["sleep", "100"], timeout=0.05).stopped, "timeout")
        with self.assertRaisesRegex(ws_sandbox.CommandError, "exited with 1: why"):
            space.run("echo why >&2; false", check=True)

    def test_exception_stops_the_command_and_keeps_its_changes(self) -> None:
        with self.assertRaises(ZeroDivisionError):
            self.space.run("echo kept > a; yes", on_stdout=lambda _: 1 / 0)
        self.space.apply()
        self.assertEqual((self.root / "a").read_text(), "kept\n")

    def test_files(self) -> None:
        name = os.fsdecode(b"-\xff\n")
        self.space.write(f"d/{name}", [b"\0", b"\xff"], mode=0o751)
        self.space.run("cd d; mkdir .sub; ln -s nowhere '*'", check=True)
        self.assertEqual(self.space.list("d"), [("*", "symlink"), (name, "file"), (".sub", "directory")])
        self.assertEqual(self.space.run(["stat", "-c%a", f"d/{name}"]).stdout, b"751\n")
        self.space.download(f"d/{name}", self.home / "copy")
        self.space.upload(self.home / "copy", "again")
        self.assertEqual(self.space.read("again"), b"\0\xff")
        with self.assertRaises(ws_sandbox.WsError):
            self.space.remove("d")
        self.space.remove("d", recursive=True)
        with self.assertRaises(FileNotFoundError):
            self.space.download(f"d/{name}", self.home / "copy")
        self.assertEqual((self.home / "copy").read_bytes(), b"\0\xff")

    def test_interrupted_write_changes_nothing(self) -> None:
        with self.assertRaises(ZeroDivisionError):
            self.space.write("a", (bytes(1 // n) for n in (1, 0)))
        self.assertEqual(self.space.read("a"), b"one\n")

    def test_download_keeps_the_mode_of_the_file_that_it_replaces(self) -> None:
        copy = self.home / "copy"
        copy.touch()
        copy.chmod(0o777)
        self.space.download("a", copy)
        self.assertEqual((copy.read_text(), copy.stat().st_mode & 0o777), ("one\n", 0o777))

    def test_no_later_setting_reveals_a_hidden_file(self) -> None:
        space = self.project.workspace("hiding", hide=["a"])
        more: Any = (Path("b"),)
        self.assertEqual(space.run(["ls"], hide=more).stdout, b"")
        word: Any = "ab"
        with self.assertRaises(TypeError):
            self.project.workspace("hiding", hide=word).run(["ls"], hide=["b"])

    def test_child_process_leaves_the_server_alone(self) -> None:
        program = """if True:
            import os, ws_sandbox
            with ws_sandbox.Project() as project:
                if os.fork() == 0:
                    try:
                        project.workspaces()
                    except ws_sandbox.UsageError:
                        project.close()
                        os._exit(7)
                print(os.waitstatus_to_exitcode(os.wait()[1]), project.workspaces())
        """
        self.assertEqual(subprocess.check_output([sys.executable, "-c", program], cwd=self.root, timeout=60), b"7 []\n")

    def test_line_that_ctrl_c_cut_short_spoils_no_other(self) -> None:
        self.project._inner._connection._requests.write(b'{"jsonrpc":"2.0","id":0,"method":"input","params":{"data":"A')
        self.assertEqual(self.project.workspaces(), [])

    def test_history(self) -> None:
        self.space.write("setup", "done\n")
        fork = self.space.fork("try")
        step = fork.checkpoint("déjà")
        fork.write("wrong", "\n")
        self.assertIn(b"b/wrong", fork.patch(since=step))
        fork.rewind(step)
        fork.write("a", "two\n")
        self.assertEqual([change["path"] for change in fork.status()["changes"]], ["a", "setup"])
        self.assertNotIn(b"setup", fork.patch(since=self.space))
        fork.apply(expect=fork.status()["digest"])
        self.assertEqual((self.root / "a").read_text(), "two\n")
        self.assertEqual(self.project.undo()["operation"], "apply")
        for act in fork.apply, fork.discard, fork.patch, fork.status:
            with self.assertRaisesRegex(ws_sandbox.UsageError, "empty"):
                act([])
        fork.discard()
        self.assertEqual(self.project.workspaces(), ["base"])

    def test_each_fork_has_its_own_git(self) -> None:
        script = "git init -q; git add a; git -c user.name=t -c user.email=t@example.com commit -qm one"
        subprocess.run(script, shell=True, cwd=self.root, check=True)
        self.space.run(["true"])
        for name in "bcd":
            fork = self.space.fork(name)
            self.assertEqual(fork.run(f"touch {name}; git add {name}; git status -s").stdout, f"A  {name}\n".encode())
            fork.discard(purge=True)

    def test_errors_have_types(self) -> None:
        self.space.write("a", "theirs\n")
        (self.root / "a").write_text("mine\n")
        with self.assertRaises(ws_sandbox.ConflictError) as conflict:
            self.space.apply()
        self.assertEqual(conflict.exception.paths, ["a"])
        self.space.write(".ws.toml", "\n")
        with self.assertRaises(ws_sandbox.BlockedError) as blocked:
            self.space.apply(".ws.toml")
        self.assertEqual(blocked.exception.paths, [".ws.toml"])
        with self.assertRaises(ws_sandbox.UsageError):
            self.space.run(["true"], net="some")
        with self.assertRaises(ws_sandbox.CommandError):
            self.space.start(["no-such-program"])
        with self.space.start(["cat"]), self.assertRaises(ws_sandbox.RunningError):
            self.space.apply()

    def test_terminal(self) -> None:
        with self.space.start(
            "for _ in 1 2; do read; stty size </dev/tty; done; exec cat <(echo last) -", terminal=(30, 100)
        ) as process:
            process.write("\n")
            read_until(process, b"30 100\r\n")
            process.resize(40, 120)
            process.write("\n")
            read_until(process, b"40 120\r\nlast")
            process.write("\x03")
            self.assertEqual(process.wait().exit_code, 128 + signal.SIGINT)

    def test_signal(self) -> None:
        process = self.space.start("trap 'exit 9' USR1; echo ready; while :; do read -t 0.1; done")
        read_until(process, b"ready")
        with self.assertRaises(TimeoutError):
            process.read(timeout=0.01)
        process.signal(signal.SIGUSR1)
        self.assertEqual(process.wait().exit_code, 9)

    def test_published_port(self) -> None:
        server = "import socket; s = socket.create_server(('', 8000)); print('up'); s.accept()[0].send(b'hi'); input()"
        with self.space.start(["/usr/bin/python3", "-uc", server], publish=[8000], net="none") as process:
            read_until(process, b"up")
            with socket.create_connection(("127.0.0.1", process.ports[8000])) as connection:
                self.assertEqual(connection.recv(2), b"hi")


class Faults(InProject):
    def test_missing_or_old_ws(self) -> None:
        program = self.home / "ws"
        with self.assertRaisesRegex(ws_sandbox.ServerError, "not on PATH"):
            ws_sandbox.Project(self.root, program=program)
        program.write_text("#!/bin/sh\nexit 2\n")
        program.chmod(0o755)
        with self.assertRaisesRegex(ws_sandbox.ServerError, "too old"):
            ws_sandbox.Project(self.root, program=program)

    def test_missing_project(self) -> None:
        with self.assertRaisesRegex(ws_sandbox.WsError, "nowhere"):
            ws_sandbox.Project(self.root / "nowhere")

    def test_server_dies(self) -> None:
        program = self.home / "ws"
        program.write_text('#!/bin/sh\necho $$ > ~/pid\nexec ws "$@"\n')
        program.chmod(0o755)
        with ws_sandbox.Project(self.root, program=program) as project:
            processes = [project.workspace(name).start(["cat"]) for name in "ab"]
            os.kill(int((self.home / "pid").read_text()), signal.SIGKILL)
            for process in processes:
                with self.assertRaises(ws_sandbox.ServerError):
                    process.wait()
            with self.assertRaises(ws_sandbox.ServerError):
                project.workspaces()

    def test_client_dies(self) -> None:
        program = """if True:
            import os, ws_sandbox
            ws_sandbox.Project().workspace().run("echo kept > a; yes", on_stdout=lambda _: os.kill(os.getpid(), 9))
        """
        # The server has the same standard error, so this waits for the server too.
        subprocess.run([sys.executable, "-c", program], cwd=self.root, stderr=subprocess.PIPE, timeout=60)
        with ws_sandbox.Project(self.root) as project:
            project.workspace().apply()
        self.assertEqual((self.root / "a").read_text(), "kept\n")


class Asyncio(InProject, unittest.IsolatedAsyncioTestCase):
    async def test_many_at_once_and_cancel(self) -> None:
        async with ws_sandbox.AsyncProject(self.root) as project:
            space = project.workspace(profile="standard")  # agent is refused on a machine without namespaces
            printed = asyncio.Queue[bytes]()
            task = asyncio.create_task(space.run("echo kept > a; echo up; sleep 100", on_stdout=printed.put))
            first = asyncio.create_task(printed.get())
            await asyncio.wait([task, first], return_when=asyncio.FIRST_COMPLETED)
            self.assertFalse(task.done() and task.result())  # a command that can't start never prints
            self.assertEqual(await first, b"up\n")
            results = await asyncio.gather(*(space.run(["cat"], stdin=str(n)) for n in range(4)))
            self.assertEqual([result.stdout for result in results], [b"0", b"1", b"2", b"3"])
            task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task
            self.assertFalse((await space.status())["running"])
            async with await space.start(["cat", "a", "-"]) as process:
                await process.write("more")
                await process.close_stdin()
                self.assertEqual(b"".join([chunk.data async for chunk in process]), b"kept\nmore")


class Example(InProject):
    def test_mutants(self) -> None:
        (self.root / "lib.sh").write_text("tested=$((2 + 1))\nuntested=$((2 + 1))\n")
        options = ["--setup", "echo 3 > want", "--test", ". ./lib.sh; grep -x $tested want", "--out", "../missed"]
        example = Path(__file__).with_name("mutants.py")  # scripts/test-python puts it there
        printed = subprocess.check_output([sys.executable, example, *options, "lib.sh"], cwd=self.root)
        self.assertEqual(printed, b"lib.sh:1: caught\nlib.sh:2: missed\n")
        self.assertIn("+untested=$((2 - 1))", (self.home / "missed/1.patch").read_text())
