import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createReadStream, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import * as ws from "ws-sandbox";
import { newProject, readUntil } from "./fixtures.js";

const notUtf8 = Buffer.from([0x6e, 0xff]);

test("run keeps arguments, input and output exact", async (t) => {
  const { project } = await newProject(t);
  const space = project.workspace("w", { env: { A: notUtf8 } });
  const data = randomBytes(2 << 20);
  await space.write("sub/file", "");
  const script = 'cat; printf %s "$A$B${PWD##*/}" >&2; exit 3';
  const result = await space.run(script, { stdin: data, cwd: "sub", env: { B: "é" } });
  assert.deepEqual([result.exitCode, result.step], [3, 2]);
  assert.deepEqual(result.stderr, Buffer.concat([notUtf8, Buffer.from("ésub")]));
  assert.ok(result.stdout.equals(data));
  assert.deepEqual((await space.run(["printf", "%s", notUtf8])).stdout, notUtf8);
  assert.equal((await space.run(["true"], { stdin: data })).exitCode, 0);
  assert.equal((await space.run(["true"], { stdin: new PassThrough() })).exitCode, 0);
  assert.equal((await space.run(["sleep", "100"], { timeout: 0.05 })).stopped, "timeout");
  await assert.rejects(space.run("echo why >&2; false", { check: true }), /CommandError: .*exited with 1: why/);
  await assert.rejects(space.run("true", { nett: "none" } as ws.RunOptions), ws.UsageError);
  await assert.rejects(space.run("true", { timeout: NaN }), RangeError);
  await assert.rejects(space.start(["no-such-program"]), ws.CommandError);
});

test("an exception or an abort stops the command, and keeps its changes", async (t) => {
  const { project, root } = await newProject(t);
  const space = project.workspace();
  await assert.rejects(space.run("echo 1 > a; yes", { onStdout: () => assert.fail("enough") }), /enough/);
  const controller = new AbortController();
  const options = { signal: controller.signal, onStdout: () => controller.abort() };
  await assert.rejects(space.run("echo 2 >> a; echo; sleep 100", options), { name: "AbortError" });
  const broken = new PassThrough();
  const onStdout = () => broken.destroy(new Error("broken input"));
  await assert.rejects(space.run("echo 3 >> a; echo; cat", { stdin: broken, onStdout }), /broken input/);
  await space.apply();
  assert.equal(readFileSync(join(root, "a"), "utf8"), "1\n2\n3\n");
});

test("a stream that fails before it is read fails only its call", async (t) => {
  const { project, home } = await newProject(t);
  const space = project.workspace();
  const missing = () => createReadStream(join(home, "missing"));
  await assert.rejects(space.run(["cat"], { stdin: missing() }), { code: "ENOENT" });
  await assert.rejects(space.write("a", missing()), { code: "ENOENT" });
  await using sink = await space.start("cat > /dev/null");
  const earlier = sink.write(randomBytes(1 << 20));
  await assert.rejects(sink.write(missing()), { code: "ENOENT" });
  await earlier;
  assert.deepEqual((await space.status()).changes, []);
});

test("files", async (t) => {
  const { project, home } = await newProject(t);
  const space = project.workspace();
  const data = randomBytes(3 << 20);
  await space.write(notUtf8, [data.subarray(0, 5), data.subarray(5)], { mode: 0o755 });
  assert.ok((await space.read(notUtf8)).equals(data));
  await space.download(notUtf8, join(home, "copy"));
  await space.upload(Buffer.from(join(home, "copy")), "d/copy");
  assert.ok((await space.read("d/copy")).equals(data));
  await space.remove("d", { recursive: true });
  const names = (await space.list()).map((entry) => entry.name);
  assert.deepEqual(names, ["a", notUtf8]);
  await assert.rejects(space.read("d/copy"), ws.NotFoundError);
});

test("forks, patches, conflicts and undo", async (t) => {
  const { project, root } = await newProject(t);
  const base = project.workspace("base");
  await base.write("setup", "done\n");
  const fork = await base.fork("fork");
  await fork.write("a", "two\n");
  const step = await fork.checkpoint();
  await fork.remove("setup");
  assert.match((await fork.patch({ since: step })).toString(), /^-done$/m);
  await fork.rewind(step);
  assert.deepEqual((await fork.patch({ since: base })).toString().match(/^[-+]\w+$/gm), ["-one", "+two"]);
  await assert.rejects(fork.patch({ paths: [] }), ws.UsageError);
  assert.deepEqual(await project.workspaces(), ["base", "fork"]);

  writeFileSync(join(root, "a"), "mine\n");
  await assert.rejects(fork.apply(), { name: "ConflictError", paths: ["a"] });
  await fork.apply({ prefer: "workspace", dryRun: true });
  assert.deepEqual(readdirSync(root), ["a"]);
  await fork.apply({ prefer: "workspace", paths: "a" });
  assert.equal(readFileSync(join(root, "a"), "utf8"), "two\n");
  await project.undo();
  assert.equal(readFileSync(join(root, "a"), "utf8"), "mine\n");
  await base.discard();
  assert.deepEqual((await base.status()).changes, []);
});

test("a process takes input in order, signals and sizes", async (t) => {
  const space = (await newProject(t)).project.workspace();
  const cat = await space.start(["cat"]);
  await assert.rejects(cat.read({ timeout: 0.01 }), ws.TimeoutError);
  await assert.rejects(space.discard(), ws.RunningError);
  const data = randomBytes(1 << 20);
  const [result] = await Promise.all([cat.wait(), cat.write(data), cat.write("end"), cat.closeStdin()]);
  assert.ok(result.stdout.equals(Buffer.concat([data, Buffer.from("end")])));

  await using shell = await space.start("read x; stty size; exec sleep 100", { terminal: true });
  await shell.resize(30, 100);
  await shell.write("\n");
  await readUntil(shell, "30 100");
  await shell.signal("SIGTERM");
  assert.equal((await shell.wait()).exitCode, 143);
});

test("unread output holds up its own command, and no other", async (t) => {
  const space = (await newProject(t)).project.workspace();
  const loud = await space.start("head -c 16M /dev/zero; touch done");
  let size = (await loud.read())?.data.length ?? 0;
  assert.equal((await space.run("head -c 32M /dev/zero; test -e done", { capture: false })).exitCode, 1);
  for await (const chunk of loud) size += chunk.data.length;
  assert.equal(size, 16 << 20);
});

test("a missing, old or dead server", async (t) => {
  const { root, home } = await newProject(t);
  const program = join(home, "program");
  const becomes = (script: string) => writeFileSync(program, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  await assert.rejects(ws.Project.open(root, { program: "no-such-ws" }), /ServerError: no-such-ws is not on PATH/);
  becomes("exit 2");
  await assert.rejects(ws.Project.open(root, { program }), /ServerError: .* is too old/);
  becomes(`read x; echo '{"id":1,"result":{"protocol":99,"version":"9"}}'; read x`);
  await assert.rejects(ws.Project.open(root, { program }), /ServerError: ws 9 is too new/);

  becomes('echo $$ > "$0.pid"; exec ws "$@"');
  await using project = await ws.Project.open(root, { program });
  const sleeper = await project.workspace().start(["sleep", "100"]);
  const pending = [sleeper.wait(), sleeper.read(), sleeper.write(Buffer.alloc(8 << 20))];
  process.kill(Number(readFileSync(`${program}.pid`, "utf8")), "SIGKILL");
  await Promise.all(pending.map((call) => assert.rejects(call, ws.ServerError)));
  await assert.rejects(project.workspace().run("true"), ws.ServerError);
});

test("a program that never closes its project still exits", async (t) => {
  const { project, root } = await newProject(t);
  const script = `import { Project } from "ws-sandbox";
    await (await Project.open(process.argv[1])).workspace().write("a", "kept");`;
  execFileSync(process.execPath, ["--input-type=module", "--eval", script, root]);
  assert.equal((await project.workspace().read("a")).toString(), "kept");
});

test("the example saves the patch of the bug that is missed", async (t) => {
  const { project, root, home } = await newProject(t);
  writeFileSync(join(root, "sums"), "a=$((1 + 2))\nb=$((3 + 4))\n");
  const out = join(home, "out");
  const flags = ["--project", root, "--setup", "echo 3 > want", "--test", ". ./sums; grep -qx -- $a want"];
  execFileSync(process.execPath, [new URL("mutants.mjs", import.meta.url).pathname, ...flags, "--out", out, "sums"]);
  assert.deepEqual(readdirSync(out), ["1.patch"]);
  assert.match(readFileSync(join(out, "1.patch"), "utf8"), /^\+b=\$\(\(3 - 4\)\)$/m);
  assert.deepEqual(await project.workspaces(), []);
});
