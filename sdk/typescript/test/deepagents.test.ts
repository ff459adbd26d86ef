import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { createDeepAgent } from "deepagents";
import { WsSandbox } from "ws-sandbox/deepagents";
import { goOffline, newProject } from "./fixtures.js";

goOffline();

test("an agent works in a workspace", async (t) => {
  const { project, root } = await newProject(t);
  const workspace = project.workspace();
  const long = `${"some padding\n".repeat(5000)}last\n`;
  const script: [string, Record<string, unknown>, RegExp][] = [
    ["write_file", { file_path: `${root}/d/long.txt`, content: long }, /Successfully/],
    ["edit_file", { file_path: `${root}/d/long.txt`, old_string: "last", new_string: "needle" }, /Successfully/],
    ["read_file", { file_path: `${root}/d/long.txt`, offset: 5000 }, /needle/],
    ["execute", { command: "cat a >&2; exit 3" }, /one[^]*exit code 3/],
    ["ls", { path: root }, /project\/d\//],
    ["grep", { pattern: "needle" }, /project\/d\/long.txt/],
    ["glob", { pattern: "**/*.txt" }, /long.txt/],
    ["execute", { command: "seq 100000" }, /saved in the filesystem at this path: \/large_tool_results\/call7/],
    ["read_file", { file_path: "/large_tool_results/call7.txt", offset: 54320, limit: 1 }, /54321/],
  ];
  const model = fakeModel();
  for (const [index, [name, args]] of script.entries()) model.respondWithTools([{ name, args, id: `call${index}` }]);
  model.respond(new AIMessage("done"));

  const agent = createDeepAgent({ model, backend: new WsSandbox(workspace) });
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: "go" }] });
  const answers = messages.filter((message) => ToolMessage.isInstance(message));
  for (const [index, [, , wanted]] of script.entries()) assert.match(answers[index]?.text ?? "", wanted);
  assert.equal((await workspace.read("d/long.txt")).toString(), long.replace("last", "needle"));
  assert.deepEqual(readdirSync(root), ["a"]);
});

test("files are exact, and each has its own error", async (t) => {
  const sandbox = new WsSandbox((await newProject(t)).project.workspace());
  const data = randomBytes(1 << 20);
  const uploaded = await sandbox.uploadFiles(["d/blob", "d", "/usr/blob", ""].map((path) => [path, data]));
  const errors = uploaded.map((file) => file.error);
  assert.deepEqual(errors, [null, "is_directory", "permission_denied", "invalid_path"]);
  const [missing, blob] = await sandbox.downloadFiles(["missing", "d/blob"]);
  assert.equal(missing?.error, "file_not_found");
  assert.deepEqual(blob?.content, data);

  const flood = await sandbox.execute("echo first; yes | head -c 8M; echo last");
  assert.ok(flood.truncated && flood.output.length < 3 << 20);
  assert.ok(flood.output.startsWith("first\n") && flood.output.endsWith("last\n"));
});
