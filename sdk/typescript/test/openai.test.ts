import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { type ApplyPatchOperation, run, RunState, setTracingDisabled, tool } from "@openai/agents";
import { filesystem, Manifest, SandboxAgent, shell } from "@openai/agents/sandbox";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { UsageError, type Workspace } from "ws-sandbox";
import { WsSandboxClient } from "ws-sandbox/openai-agents";
import { z } from "zod";
import { goOffline, newImage, newProject } from "./fixtures.js";

goOffline();
setTracingDisabled(true);

/** A tool, its arguments, and what its answer must match. */
type Turn = [string, Record<string, unknown>, RegExp];

/** The run pauses at this tool. */
const pause = tool({ name: "pause", description: "", parameters: z.object({}), needsApproval: true, execute: () => 1 });

function callOf([name, args]: Turn, index: number) {
  const callId = `call${index}`;
  if (name !== "apply_patch") return functionCall(name, args, { callId });
  return { type: "apply_patch_call", status: "completed", callId, operation: args as ApplyPatchOperation } as const;
}

/** Runs an agent whose model calls the tools given. After a pause, the run goes on from its saved state. */
async function play(workspace: Workspace, turns: Turn[], defaultManifest?: Manifest): Promise<ScriptedModel> {
  const calls = turns.map((turn, index) => [callOf(turn, index)]);
  const model = new ScriptedModel([...calls, [assistantMessage("done")]]);
  const capabilities = [shell(), filesystem()];
  const agent = new SandboxAgent({ name: "coder", model, defaultManifest, capabilities, tools: [pause] });
  const options = () => ({ maxTurns: 30, sandbox: { client: new WsSandboxClient(workspace) } });
  let result = await run(agent, "go", options());
  if (result.interruptions.length > 0) {
    const state = await RunState.fromString<undefined, typeof agent>(agent, result.state.toString());
    for (const interruption of state.getInterruptions()) state.approve(interruption);
    result = await run(agent, state, options());
  }
  for (const [index, [, , wanted]] of turns.entries()) {
    const answer = result.history.findLast((item) => "callId" in item && item.callId === `call${index}`);
    assert.match(JSON.stringify(answer), wanted);
  }
  return model;
}

test("an agent edits files, views an image and uses a terminal", async (t) => {
  const { project, root } = await newProject(t);
  const workspace = project.workspace();
  const png = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), randomBytes(100_000)]);
  const manifest = new Manifest({
    entries: { d: { type: "dir", children: { "p.png": { type: "file", content: png } } } },
    environment: { GREETING: "hello" },
  });
  const create = { type: "create_file", path: "/workspace/long", diff: `${"+some padding\n".repeat(5000)}+last\n+` };
  const update = { type: "update_file", path: "long", moveTo: "e/moved", diff: "@@\n-last\n+needle\n" };
  const turns: Turn[] = [
    ["apply_patch", create, /"completed"/],
    ["apply_patch", create, /exists already/],
    ["exec_command", { cmd: "chmod 750 ../long; echo $GREETING; exit 3", workdir: "/workspace/d" }, /code 3.*hello/],
    ["apply_patch", update, /"completed"/],
    ["apply_patch", { type: "delete_file", path: `${root}/a` }, /"completed"/],
    ["exec_command", { cmd: ": ./workspace /workspaces; stat -c %a e/moved; cat e/moved" }, /750\\n(some padding\\n){5000}needle/],
    ["exec_command", { cmd: "cd /workspace/d; touch astray" }, /code 125.*was not run: the project is at/],
    ["exec_command", { cmd: 'git -C/workspace log; cat "/workspace"/a' }, /was not run/],
    ["view_image", { path: "/workspace/d/p.png" }, /image\/png/],
    ["exec_command", { cmd: "read x; stty size; echo $((x * 7))", tty: true, yield_time_ms: 0 }, /session ID 3/],
    ["write_stdin", { session_id: 3, chars: "6\n", yield_time_ms: 60_000 }, /code 0.*24 80.*42/],
    ["exec_command", { cmd: "sleep 100", yield_time_ms: 0 }, /session ID 4/],
    ["write_stdin", { session_id: 4, chars: "\x03", yield_time_ms: 60_000 }, /code 130/],
    ["exec_command", { cmd: "sleep 100", yield_time_ms: 0 }, /session ID 5/],
  ];
  const model = await play(workspace, turns, manifest);
  assert.ok(model.firstCall?.request.systemInstructions?.includes(root));
  assert.ok(JSON.stringify(model.lastCall?.request.input).includes(png.toString("base64")));
  assert.deepEqual(readdirSync(root), ["a"]);
  await workspace.apply(); // it would be refused if the last command still ran
  assert.deepEqual(readdirSync(root), ["d", "e"]);
});

test("in an image the project is at /workspace, also after a pause", async (t) => {
  const { project, home } = await newProject(t);
  const workspace = project.workspace("w", { image: newImage(join(home, "image")) });
  const turns: Turn[] = [
    ["exec_command", { cmd: "pwd; echo two >> /workspace/a" }, /code 0.*\\n\/workspace\\n/],
    ["pause", {}, /1/],
    ["exec_command", { cmd: "cat /workspace/a; echo $GREETING" }, /one\\ntwo\\nhello/],
  ];
  await play(workspace, turns, new Manifest({ environment: { GREETING: "hello" } }));
  assert.match((await workspace.patch()).toString(), /^\+two$/m);
});

test("a session exposes the port of a server that is running", async (t) => {
  const client = new WsSandboxClient((await newProject(t)).project.workspace("w", { show: [process.execPath] }));
  const session = await client.create();
  const server = "http.createServer((_, reply) => reply.end(`hi`)).listen(8000, () => console.log(`ready`))";
  let output = await session.execCommand({ cmd: `${process.execPath} -e '${server}'`, yieldTimeMs: 0 });
  while (!output.includes("ready")) {
    assert.match(output, /running/);
    output = await session.writeStdin({ sessionId: 1 });
  }
  const { host, port } = await session.resolveExposedPort(8000);
  assert.equal(await (await fetch(`http://${host}:${port}`)).text(), "hi");
  assert.deepEqual(await session.listDir({ path: "." }), [{ name: "a", path: "a", type: "file" }]);
  assert.deepEqual([await session.pathExists("a"), await session.directoryExists("a")], [true, false]);
  await session.close();
  assert.equal((await client.workspace.status()).running, false);

  await assert.rejects(session.execCommand({ cmd: "id", runAs: "other" }), UsageError);
  await assert.rejects(client.create(new Manifest({ entries: { r: { type: "git_repo", repo: "a/b" } } })), UsageError);
});
