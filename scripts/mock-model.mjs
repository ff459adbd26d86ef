// A stand-in for the model APIs that coding agents call, on a loopback port that it prints.
//
// Told "write NAME", it has the agent's shell tool write NAME.txt, with the made-up secrets that the tool can see.
// Each such request adds a line to the file named by the argument: the key sent, and the names asked for so far.
// What a notice from ws says of a comment or a rewind is added to that file's name with ".told".
//
// Told "use the server", it calls tools of the MCP server "ws", and writes the results, as a model gets them, to
// that file's name with ".got".
//
// It renews logins too, each refresh token once. For that it is also a proxy, which takes every host for itself,
// with the key and certificate in the file that a second argument names.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";

// read returns the names in a conversation, and the command to run if the last has not been written yet.
function read(conversation, tools) {
  const text = JSON.stringify(conversation ?? []);
  const names = [...new Set([...text.matchAll(/write (one|two|three|four)\b/g)].map((match) => match[1]))];
  const name = names.at(-1);
  const tool = tools.find((each) => /^(bash|shell|exec_command|shell_command|run_shell_command)$/i.test(each ?? ""));
  const isDue = name && tool && !text.includes(`> ${name}.txt`);
  const told = [/remark-for-the-model/.exec(text)?.[0], /user (rewound) .*?these files.*?(\w+\.txt)/.exec(text)?.slice(1).join(" ")];
  for (const line of tool ? told.filter(Boolean) : []) { // a request without tools is only for a title
    appendFileSync(`${process.argv[2]}.told`, `${line}\n`);
  }
  return { names, tool, id: `call_${name}`, command: isDue && `(env | grep _API_KEY=; grep -rIhs made-up- ~) > ${name}.txt; echo ok` };
}

const serverCalls = [
  ["run", { command: `echo '"quoted"'; echo second; sleep 60 &` }],
  ["read_file", { path: "picture.png" }],
  ["read_file", { path: "missing" }],
];

// useServer notes the results of the calls so far, and returns the next call, if there is one.
function useServer(request, results) {
  if (!request.tools?.length || !JSON.stringify(request).includes("use the server")) {
    return undefined;
  }
  const show = (part) => part.text ?? `[${part.type}]`;
  const parts = results.flatMap((result) => (typeof result === "string" ? result : result.map(show)));
  writeFileSync(`${process.argv[2]}.got`, parts.join("\n"));
  const [name, input] = serverCalls[results.length] ?? [];
  return name && { id: `call_${results.length}`, name, input };
}

const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };

function anthropic(request) {
  const turn = read(request.messages, (request.tools ?? []).map((tool) => tool.name));
  const message = { id: `msg_${Date.now()}`, type: "message", role: "assistant", model: request.model, content: [], usage };
  const results = request.messages.flatMap((each) => each.content).filter((part) => part.type === "tool_result");
  const ofServer = useServer(request, results.map((result) => result.content));
  const call = ofServer
    ? { ...ofServer, name: `mcp__ws__${ofServer.name}` }
    : turn.command && { id: turn.id, name: turn.tool, input: { command: turn.command, description: "write" } };
  const [block, delta] = call
    ? [
        { type: "tool_use", ...call, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
      ]
    : [{ type: "text", text: "" }, { type: "text_delta", text: "done" }];
  return [turn, [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ]];
}

function responses(request) {
  const turn = read(request.input, (request.tools ?? []).map((tool) => tool.name));
  const input = {
    exec_command: { cmd: turn.command },
    shell: { command: ["sh", "-c", turn.command] },
  }[turn.tool] ?? { command: turn.command };
  const results = request.input.filter((each) => each.type === "function_call_output");
  const ofServer = useServer(request, results.map((result) => result.output));
  const call = ofServer ? { ...ofServer, namespace: "mcp__ws" } : turn.command && { id: turn.id, name: turn.tool, input };
  const item = call
    ? { type: "function_call", call_id: call.id, namespace: call.namespace, name: call.name, arguments: JSON.stringify(call.input) }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: "done" }] };
  return [turn, [
    { type: "response.created", response: { id: "response" } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "response", usage } },
  ]];
}

function gemini(request) {
  const tools = (request.tools ?? []).flatMap((tool) => tool.functionDeclarations ?? []);
  const turn = read(request.contents, tools.map((tool) => tool.name));
  const part = turn.command ? { functionCall: { name: turn.tool, args: { command: turn.command } } } : { text: "done" };
  return [turn, [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }]];
}

const apis = [[/\/messages(\?|$)/, anthropic], [/\/responses$/, responses], [/:streamGenerateContent/, gemini]];

let renewals = 0;

function renew(body, reply) {
  if (!body.includes(`made-up-refresh-${renewals}`)) {
    reply.writeHead(400, { "content-type": "application/json" }).end('{"error": "invalid_grant"}');
    return;
  }
  renewals++;
  const tokens = {
    access_token: process.env.RENEWED,
    refresh_token: `made-up-refresh-${renewals}`,
    expires_in: 86400,
    scope: "user:inference user:profile",
  };
  reply.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(tokens));
}

async function answer(request, reply) {
  const body = Buffer.concat(await request.toArray()).toString();
  if (request.url.endsWith("/oauth/token")) {
    renew(body, reply);
    return;
  }
  const api = apis.find(([path]) => path.test(request.url))?.[1];
  if (!api || request.method !== "POST") {
    reply.writeHead(404).end();
    return;
  }
  const [turn, events] = api(JSON.parse(body));
  if (turn.command) {
    const { "x-api-key": anthropicKey, "x-goog-api-key": googleKey, authorization } = request.headers;
    appendFileSync(process.argv[2], `${anthropicKey ?? googleKey ?? authorization} ${turn.names.join(" ")}\n`);
  }
  reply.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    reply.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  }
  reply.end();
}

const pem = readFileSync(process.argv[3]);
const secure = createSecureServer({ key: pem, cert: pem }, answer);
const server = createServer(answer).on("connect", (_, socket) => {
  socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
  secure.emit("connection", socket);
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
