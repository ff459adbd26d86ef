// An editor for scripts/try-acp, made of the Agent Client Protocol's own SDK.
//
//	node acp-editor.mjs AGENTS PROGRAM ARG… < ACTIONS
//
// AGENTS is the directory in which the SDK is installed. Each line of ACTIONS is a prompt, or "$ " and a shell script.
// The editor offers its files and terminals as a real one does, and fails if it is asked to use them. It allows all
// else. It prints the path of each diff that ws shows, and checks each message against the protocol's schema.
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename } from "node:path";
import { Readable, Writable } from "node:stream";

const [agents, program, ...args] = process.argv.slice(2);
const require = createRequire(`${agents}/`);
const acp = await import(require.resolve("@agentclientprotocol/sdk"));
const schema = require("@agentclientprotocol/sdk/schema/v1/schema.json");
const Ajv = require("ajv/dist/2020");
const checker = new Ajv({ strict: false, validateFormats: false }).addSchema({ $defs: schema.$defs }, "acp");

function fail(why) {
  console.error(why);
  process.exitCode = 1;
}

function check(type, value) {
  if (!checker.validate(`acp#/$defs/${type}`, value)) fail(`this is no ${type}: ${JSON.stringify(value)}`);
  return value;
}

const editor = acp.client({ name: "try-acp" });
for (const method of ["fs/read_text_file", "fs/write_text_file", "terminal/create"]) {
  editor.onRequest(method, () => fail(`the editor was asked for ${method}`));
}
editor.onRequest("session/request_permission", ({ params }) => {
  const { toolCall, options } = check("RequestPermissionRequest", params);
  const kind = toolCall.toolCallId.startsWith("ws-") ? "reject_once" : "allow_once"; // no host but the mock is allowed
  console.error(`asked: ${toolCall.title}`);
  return { outcome: { outcome: "selected", optionId: options.find((option) => option.kind === kind).optionId } };
});
editor.onNotification("session/update", ({ params }) => {
  const { update } = check("SessionNotification", params);
  if (update.sessionUpdate === "agent_message_chunk") console.error(update.content.text);
  if (update.sessionUpdate !== "tool_call" || !update.toolCallId.startsWith("ws-")) return;
  const diffs = update.content.filter(({ type }) => type === "diff");
  console.log(update.title, ...diffs.map(({ path }) => basename(path)));
});

const actions = readFileSync(0, "utf8").trim().split("\n");
const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const exited = once(child, "exit");
await editor.connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
  const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true }, terminal: true };
  check("InitializeResponse", await agent.request("initialize", { protocolVersion: 1, clientCapabilities }));
  const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
  for (const text of actions) {
    if (text.startsWith("$ ")) {
      execSync(text.slice(2), { stdio: ["ignore", 2, 2] });
    } else {
      check("PromptResponse", await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] }));
    }
  }
});
child.stdin.end();
await exited;
