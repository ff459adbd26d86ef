// A workspace: its commands, its files and its changes.

import { resolve } from "node:path";
import { Call } from "./call.js";
import type { Connection, Params } from "./connection.js";
import { CommandError, UsageError } from "./errors.js";
import { collect, type OutputOptions, Process } from "./process.js";
import type { Project } from "./project.js";
import type { Camel, Content, Path, Result, Settings } from "./values.js";
import { isBytes, layered, names, snakeCase } from "./values.js";
import type * as wire from "./wire.js";

/** A script, or a program and its arguments. */
export type Command = string | Uint8Array | readonly Path[];

export interface RunOptions extends Settings, OutputOptions {
  cwd?: Path;
  stdin?: Content;
  /** Throw CommandError if the command fails. */
  check?: boolean;
  /** Stops the command, and keeps its changes. run then throws the signal's reason. */
  signal?: AbortSignal;
}

export interface StartOptions extends Settings {
  cwd?: Path;
  /** true for 24 rows of 80 columns, or a size. */
  terminal?: boolean | wire.TerminalSize;
  /** Lists the command's ports that are to get a free port on this machine, or maps each to the one it is to get. */
  publish?: number[] | Record<number, number>;
  /** If false, the output is thrown away, and nobody need read it. */
  output?: boolean;
}

/** The flags of ws apply. */
export interface ApplyOptions extends Camel<Omit<wire.ApplyParams, "workspace" | "paths">> {
  prefer?: "mine" | "workspace";
}

export interface PatchOptions {
  paths?: Paths;
  /** Another workspace, or a step of this one. */
  since?: Workspace | string | number;
  noIgnored?: boolean;
}

type Paths = Path | readonly Path[];

/** Converts the paths that a report is limited to. The server takes an empty list for all paths. */
function selected(paths: Paths | undefined): Path[] {
  if (paths === undefined) return [];
  const listed = names(paths);
  if (listed.length === 0) throw new UsageError("the list of paths is empty; to take all changes, leave it out");
  return listed;
}

function portsOf(publish: number[] | Record<number, number>): wire.Port[] {
  if (Array.isArray(publish)) return publish.map((port) => ({ port, host_port: 0 }));
  return Object.entries(publish).map(([port, hostPort]) => ({ port: Number(port), host_port: hostPort }));
}

/** Makes a real path absolute, since the server's directory is not this program's. */
function absolute(path: Path): Path {
  if (typeof path === "string") return resolve(path);
  return path[0] === "/".charCodeAt(0) ? path : Buffer.concat([Buffer.from(`${process.cwd()}/`), path]);
}

/**
 * A named set of pending changes to a project. It exists from its first command or write.
 * A relative path starts where commands start.
 */
export class Workspace {
  readonly project: Project;
  readonly name: string;
  readonly settings: Readonly<Settings>;
  readonly #connection: Connection;

  constructor(project: Project, connection: Connection, name: string, settings: Settings) {
    this.project = project;
    this.name = name;
    this.settings = settings;
    this.#connection = connection;
  }

  /** Returns another handle on this workspace, with more settings. */
  with(settings: Settings): Workspace {
    return new Workspace(this.project, this.#connection, this.name, layered(this.settings, settings));
  }

  /** Runs a command, and makes its changes a step. */
  async run(command: Command, options: RunOptions = {}): Promise<Result> {
    const { cwd, stdin, check, signal, onStdout, onStderr, capture, ...settings } = options;
    signal?.throwIfAborted();
    const params = { ...this.#command(command, settings), cwd, input: stdin !== undefined };
    const call = new Call(this.#connection, "run", params);
    if (stdin !== undefined) call.feed(stdin);
    const abort = () => call.interrupt(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      const result = await collect(call, { onStdout, onStderr, capture });
      if (check && result.exitCode !== 0) throw new CommandError(result);
      return result;
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  /** Starts a command, which has no time limit unless one is set. */
  async start(command: Command, options: StartOptions = {}): Promise<Process> {
    const { cwd, terminal, publish = [], output = true, ...settings } = options;
    const call = new Call(this.#connection, "run", {
      ...this.#command(command, settings),
      cwd,
      input: true,
      lasting: true,
      no_output: !output,
      publish: portsOf(publish),
      terminal: terminal === true ? { rows: 24, columns: 80 } : terminal || null,
    });
    const started = await call.started();
    if (!started) throw new CommandError(await collect(call));
    return new Process(call, started);
  }

  /** Returns a file's content, or throws NotFoundError. */
  read(path: Path): Promise<Buffer> {
    return this.#output("read", this.#file(path));
  }

  /** Creates or replaces a file, with its directories, and returns the step. */
  async write(path: Path, content: Content, options: { mode?: number } = {}): Promise<number> {
    const call = new Call(this.#connection, "write", { ...options, ...this.#file(path) });
    call.feed(content);
    return (await call.finish()).step;
  }

  /** Copies a real file of any size into the workspace, with its permissions, and returns the step. */
  async upload(local: Path, path: Path): Promise<number> {
    return (await this.#connection.ask("upload", { ...this.#file(path), from: absolute(local) })).step;
  }

  /** Copies a file of any size out of the workspace, to a real file. */
  async download(path: Path, local: Path): Promise<void> {
    await this.#connection.ask("download", { ...this.#file(path), to: absolute(local) });
  }

  /** Returns the entries of a directory, sorted by name. A kind is "file", "directory", "symlink" or "other". */
  async list(path: Path = "."): Promise<wire.DirEntry[]> {
    return (await this.#connection.ask("list", this.#file(path))).entries;
  }

  /** Deletes a file or an empty directory, or with recursive any directory. Returns the step. */
  async remove(path: Path, options: { recursive?: boolean } = {}): Promise<number> {
    return (await this.#connection.ask("remove", { ...options, ...this.#file(path) })).step;
  }

  /** Returns the pending changes and their findings, as ws status --json prints them. */
  async status(paths?: Paths): Promise<wire.StatusReport> {
    return this.#connection.ask("status", { workspace: this.name, paths: selected(paths) });
  }

  /** Returns the changes for git apply: all of them, or those since another workspace or a step of this one. */
  async patch(options: PatchOptions = {}): Promise<Buffer> {
    const { paths, since, ...flags } = options;
    const params = snakeCase<wire.PatchParams>({ ...flags, workspace: this.name, paths: selected(paths) });
    if (typeof since === "number") {
      params.since_step = since;
    } else {
      params.since = typeof since === "string" ? since : since?.name;
    }
    return this.#output("patch", params);
  }

  /** Seals what running commands have changed, and returns the step that rewind needs to come back here. */
  async checkpoint(label = ""): Promise<number> {
    return (await this.#connection.ask("checkpoint", { workspace: this.name, label })).step;
  }

  /** Goes back to just after a step. With live, running commands go on, and see the result. */
  async rewind(step: number, options: { live?: boolean } = {}): Promise<void> {
    await this.#connection.ask("rewind", { ...options, workspace: this.name, step });
  }

  /** Returns a copy under a new name, with this workspace's settings and any more that are given. */
  async fork(name: string, settings: Settings = {}): Promise<Workspace> {
    await this.#connection.ask("fork", { workspace: this.name, name });
    return new Workspace(this.project, this.#connection, name, layered(this.settings, settings));
  }

  /** Makes the changes real, all or none. It throws ConflictError or BlockedError, which name the files in the way. */
  apply(options: ApplyOptions & { paths?: Paths } = {}): Promise<wire.OutcomeReport> {
    const paths = options.paths === undefined ? null : names(options.paths);
    return this.#connection.ask("apply", snakeCase<wire.ApplyParams>({ ...options, workspace: this.name, paths }));
  }

  /** Drops pending changes. The project's undo brings them back, unless purge has freed their space. */
  discard(options: { paths?: Paths; purge?: boolean; live?: boolean } = {}): Promise<wire.Discarded> {
    const paths = options.paths === undefined ? null : names(options.paths);
    return this.#connection.ask("discard", { ...options, workspace: this.name, paths });
  }

  #command(command: Command, settings: Settings): wire.RunParams {
    const sandbox = snakeCase<wire.Sandbox>(layered(this.settings, settings));
    return { workspace: this.name, sandbox, ...(isBytes(command) ? { script: command } : { argv: [...command] }) };
  }

  #file(path: Path): wire.FileParams {
    return { workspace: this.name, sandbox: snakeCase<wire.Sandbox>(this.settings), path };
  }

  async #output<M extends "read" | "patch">(method: M, params: Params<M>): Promise<Buffer> {
    const content: Buffer[] = [];
    await new Call(this.#connection, method, params).finish((chunk) => content.push(chunk.data));
    return Buffer.concat(content);
  }
}
