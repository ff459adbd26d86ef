// What the tools of @openai/agents call.

import { posix } from "node:path";
import type { Editor, ToolOutputImage } from "@openai/agents-core";
import type * as sandbox from "@openai/agents-core/sandbox";
import { Permissions } from "@openai/agents-core/sandbox";
import { formatExecResponse, imageOutputFromBytes, MAX_VIEW_IMAGE_BYTES } from "@openai/agents-core/sandbox/internal";
import { UsageError } from "../errors.js";
import type { Process } from "../process.js";
import type { Workspace } from "../workspace.js";
import { editorOf } from "./editor.js";
import { RunningCommand } from "./running.js";

export interface WsSessionState extends sandbox.SandboxSessionState {
  /** The workspace's name. */
  workspace: string;
  /** The root in the agent's own manifest, usually /workspace. In a tool's path, it stands for the project. */
  askedRoot: string;
}

export function refuse(what: string, hint: string): never {
  throw new UsageError(`a ws sandbox has no ${what}`, hint);
}

function refuseUser(runAs: string | undefined): void {
  if (runAs) refuse("other users", "leave out runAs");
}

const CTRL_C = "\x03";

export class WsSandboxSession implements sandbox.SandboxSession<WsSessionState> {
  state: WsSessionState;
  readonly #workspace: Workspace;
  readonly #commands = new Map<number, RunningCommand>();
  readonly #publishers = new Map<number, Promise<Process>>();
  #lastId = 0;

  constructor(workspace: Workspace, state: WsSessionState) {
    this.#workspace = workspace;
    this.state = state;
  }

  supportsPty(): boolean {
    return true;
  }

  async execCommand(args: sandbox.ExecCommandArgs): Promise<string> {
    refuseUser(args.runAs);
    const refusal = this.#refusalOf(args.cmd);
    if (refusal) return formatExecResponse({ output: refusal, exitCode: 125, wallTimeSeconds: 0 });
    // Only a shell that is named is a login shell, since /etc/profile would replace the PATH of the sandbox.
    const command = args.shell ? [args.shell, args.login === false ? "-c" : "-lc", args.cmd] : args.cmd;
    const terminal = args.tty ?? false;
    const cwd = this.#locate(args.workdir ?? ".");
    const process = await this.#workspace.start(command, { cwd, terminal, env: this.state.environment });
    const id = ++this.#lastId;
    const running = new RunningCommand(process, terminal);
    this.#commands.set(id, running);
    return this.#report(id, running, args.yieldTimeMs ?? 10_000, args.maxOutputTokens);
  }

  async writeStdin({ sessionId, chars, yieldTimeMs, maxOutputTokens }: sandbox.WriteStdinArgs): Promise<string> {
    const running = this.#commands.get(sessionId);
    if (!running) {
      const output = `write_stdin failed: session not found: ${sessionId}`;
      return formatExecResponse({ output, exitCode: 1, wallTimeSeconds: 0 });
    }
    if (chars) {
      const isInterrupt = chars === CTRL_C && !running.hasTerminal;
      const sent = isInterrupt ? running.process.signal("SIGINT") : running.process.write(chars);
      // The command may never read its input, or may have ended. The report tells the model how things stand.
      sent.catch(() => undefined);
    }
    return this.#report(sessionId, running, yieldTimeMs ?? 250, maxOutputTokens);
  }

  createEditor(runAs?: string): Editor {
    refuseUser(runAs);
    return editorOf(this.#workspace, (path) => this.#locate(path));
  }

  async viewImage(args: sandbox.ViewImageArgs): Promise<ToolOutputImage> {
    // With one byte more than the limit, the framework sees that the image is too large.
    return imageOutputFromBytes(args.path, await this.readFile({ ...args, maxBytes: MAX_VIEW_IMAGE_BYTES + 1 }));
  }

  async readFile({ path, runAs, maxBytes }: sandbox.ReadFileArgs): Promise<Uint8Array> {
    refuseUser(runAs);
    return (await this.#workspace.read(this.#locate(path))).subarray(0, maxBytes);
  }

  async listDir({ path, runAs }: sandbox.ListDirectoryArgs): Promise<sandbox.SandboxDirectoryEntry[]> {
    refuseUser(runAs);
    const types: Record<string, "file" | "dir"> = { file: "file", directory: "dir" };
    return (await this.#workspace.list(this.#locate(path))).map((entry) => {
      const name = Buffer.from(entry.name).toString();
      return { name, path: posix.join(path, name), type: types[entry.kind] ?? "other" };
    });
  }

  pathExists(path: string, runAs?: string): Promise<boolean> {
    return this.#test("-e", path, runAs);
  }

  directoryExists(path: string, runAs?: string): Promise<boolean> {
    return this.#test("-d", path, runAs);
  }

  async applyManifest(manifest: sandbox.Manifest, runAs?: string): Promise<void> {
    if (manifest.users.length > 0 || manifest.groups.length > 0) refuse("other users", "leave out users and groups");
    if (manifest.extraPathGrants.length > 0) refuse("path grants", "give the workspace the setting show or share");
    for (const [path, entry] of Object.entries(manifest.entries)) await this.materializeEntry({ path, entry, runAs });
  }

  async materializeEntry({ path, entry, runAs }: sandbox.MaterializeEntryArgs): Promise<void> {
    refuseUser(runAs);
    if (entry.group) refuse("other users", `leave out the group of ${path}`);
    const target = this.#locate(path);
    if (entry.type === "file") {
      await this.#workspace.write(target, entry.content);
    } else if (entry.type === "dir") {
      await this.#workspace.run(["mkdir", "-p", target], { check: true });
      for (const [name, child] of Object.entries(entry.children ?? {})) {
        await this.materializeEntry({ path: posix.join(target, name), entry: child });
      }
    } else {
      refuse(`entries of the type ${entry.type}`, "the project is there already; add more with the workspace's upload");
    }
    if (entry.permissions !== undefined) {
      const mode = new Permissions(entry.permissions).toMode() & 0o7777;
      await this.#workspace.run(["chmod", mode.toString(8), target], { check: true });
    }
  }

  /** A port is published for as long as a command runs, so an idle command joins the sandbox to hold each one. */
  async resolveExposedPort(port: number): Promise<sandbox.ExposedPortEndpoint> {
    const publisher = this.#publishers.get(port) ?? this.#workspace.start(["cat"], { publish: [port], output: false });
    this.#publishers.set(port, publisher);
    try {
      return { host: "127.0.0.1", port: Number((await publisher).ports[port]), tls: false };
    } catch (error) {
      this.#publishers.delete(port);
      throw error;
    }
  }

  /** Stops the session's commands. The workspace keeps their changes. */
  async close(): Promise<void> {
    const commands = [...this.#commands.values()].map((running) => running.process);
    const publishers = [...this.#publishers.values()];
    this.#commands.clear();
    this.#publishers.clear();
    await Promise.all([...commands, ...publishers].map(async (process) => (await process).stop()));
  }

  async #report(id: number, running: RunningCommand, milliseconds: number, maxTokens?: number): Promise<string> {
    const { text, hasEnded } = await running.report(id, milliseconds, maxTokens);
    if (hasEnded) this.#commands.delete(id);
    return text;
  }

  async #test(flag: string, path: string, runAs?: string): Promise<boolean> {
    refuseUser(runAs);
    return (await this.#workspace.run(["test", flag, this.#locate(path)])).exitCode === 0;
  }

  /**
   * Tells the model why a command can't run, if it names askedRoot while the project is elsewhere. After a failed
   * "cd /workspace", the rest would run in the wrong directory. Rewriting the text could spoil what a command writes.
   */
  #refusalOf(command: string): string | undefined {
    const { manifest, askedRoot } = this.state;
    const isReal = `${manifest.root}/`.startsWith(`${askedRoot}/`) || askedRoot === "/";
    const escaped = askedRoot.replace(/[^\w/]/g, "\\$&");
    const asPath = new RegExp(`(^|[\\s"'\`=:;,|&<>([]|\\s-\\w)${escaped}(?![\\w.@+-])`);
    if (isReal || !asPath.test(command)) return undefined;
    return (
      `The command was not run: the project is at ${manifest.root}, and not at ${askedRoot}. ` +
      "Use that path, or a relative one. If you mean the text itself, write it with apply_patch, " +
      `or spell it as /""${askedRoot.slice(1)} in the shell.`
    );
  }

  /** Returns the absolute path, in the sandbox, of a tool's path. */
  #locate(path: string): string {
    const { manifest, askedRoot } = this.state;
    const isIn = (root: string) => `${path}/`.startsWith(`${root}/`);
    const isAlias = isIn(askedRoot) && !isIn(manifest.root);
    return posix.resolve(manifest.root, isAlias ? `.${path.slice(askedRoot.length)}` : path);
  }
}
