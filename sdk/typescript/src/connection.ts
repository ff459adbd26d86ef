// The ws serve process, and the messages to and from it.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { errorOf, type ReplyError, ServerError } from "./errors.js";
import type * as wire from "./wire.js";

export type Method = keyof wire.Methods;
export type Params<M extends Method> = wire.Methods[M]["params"];
export type Reply<M extends Method> = wire.Methods[M]["result"];

/** Takes what comes back for one request. The last thing is a result or an error. */
export interface Listener {
  started?(started: wire.Started): void;
  output?(output: wire.Output): void;
  resolve(result: unknown): void;
  reject(error: Error): void;
}

type Message = wire.Notification | { method?: undefined; id: number; result?: unknown; error?: ReplyError };

const EXIT_USAGE = 2; // as after "unknown command"

export function tooOld(program: string): ServerError {
  return new ServerError(`${program} is too old for this ws-sandbox`, "upgrade ws");
}

/** Puts bytes into base64. It reads the holder, since value has already been through Buffer's own toJSON. */
function toJSON(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  if (original instanceof Uint8Array) return { base64: Buffer.from(original).toString("base64") };
  // JSON would have null here, which the server takes for "no limit was given".
  if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`${key} is ${value}`);
  return value;
}

function fromJSON(_key: string, value: unknown): unknown {
  const encoded = (value as { base64?: unknown } | null)?.base64;
  return typeof encoded === "string" ? Buffer.from(encoded, "base64") : value;
}

export class Connection {
  readonly #server: ChildProcessByStdio<Writable, Readable, null>;
  readonly #onNotice: (message: string) => void;
  readonly #listeners = new Map<number, Listener>();
  #lastId = 0;
  #hasAnswered = false;
  #ending: ServerError | undefined;

  constructor(program: string, directory: string, onNotice: (message: string) => void) {
    this.#onNotice = onNotice;
    this.#server = spawn(program, ["serve", "-C", directory, "--project", "."], {
      stdio: ["pipe", "pipe", "inherit"],
      detached: true, // Ctrl-C is for this program, whose end then closes the server's input
    });
    this.#server.on("error", (error: NodeJS.ErrnoException) => {
      const cause = error.code === "ENOENT" ? `${program} is not on PATH` : error.message;
      this.#end(new ServerError(cause, "install ws, or give its path as program"));
    });
    this.#server.on("close", (status, signal) => {
      const hint = "the workspaces keep their changes; open the project again";
      const ended = new ServerError(`ws serve has ended, with status ${String(status ?? signal)}`, hint);
      this.#end(status === EXIT_USAGE && !this.#hasAnswered ? tooOld(program) : ended);
    });
    // A failed write means that the server has ended, which "close" tells every call.
    this.#server.stdin.on("error", () => undefined);
    createInterface(this.#server.stdout).on("line", (line) => this.#receive(line));
  }

  /** Sends a request, and returns its id. */
  request<M extends Method>(method: M, params: Params<M>, listener: Listener): number {
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    this.#expect(id, listener);
    return id;
  }

  /** Sends a request that has no input or output, and returns its result. */
  ask<M extends Method>(method: M, params: Params<M>): Promise<Reply<M>> {
    return new Promise((resolve, reject) => this.request(method, params, { resolve, reject }));
  }

  /** Sends a notification about a call. */
  notify(method: "ack" | "cancel", call: number): void {
    this.#send({ method, params: { call } });
  }

  /** Ends the server, and waits until the server has stopped its commands and kept their changes. */
  async close(): Promise<void> {
    await new Promise((resolve) => {
      this.#expect(++this.#lastId, { resolve, reject: resolve });
      if (!this.#ending) this.#server.kill("SIGTERM");
    });
  }

  #send(message: object): void {
    const line = JSON.stringify({ jsonrpc: "2.0", ...message }, toJSON);
    if (!this.#ending) this.#server.stdin.write(`${line}\n`);
  }

  #expect(id: number, listener: Listener): void {
    if (this.#ending) {
      listener.reject(this.#ending);
      return;
    }
    this.#listeners.set(id, listener);
    this.#keepProgramAlive("ref");
  }

  /** Only a pending call keeps Node running, so a program that forgets to close its project still exits. */
  #keepProgramAlive(how: "ref" | "unref"): void {
    this.#server[how]();
    if (this.#server.stdout instanceof Socket) this.#server.stdout[how]();
  }

  #receive(line: string): void {
    let message: Message;
    try {
      message = JSON.parse(line, fromJSON) as Message;
    } catch {
      this.#server.kill("SIGTERM"); // the line was cut short by the server's death, or the program is not ws
      return;
    }
    this.#hasAnswered = true;
    switch (message.method) {
      case "notice":
        this.#onNotice(message.params.message);
        break;
      case "started":
        this.#listeners.get(Number(message.params.call))?.started?.(message.params);
        break;
      case "output":
        this.#listeners.get(Number(message.params.call))?.output?.(message.params);
        break;
      case undefined:
        this.#settle(message.id, message.result, message.error);
    }
  }

  #settle(id: number, result: unknown, error: ReplyError | undefined): void {
    const listener = this.#listeners.get(id);
    this.#listeners.delete(id);
    if (this.#listeners.size === 0) this.#keepProgramAlive("unref");
    if (error) {
      listener?.reject(errorOf(error));
    } else {
      listener?.resolve(result);
    }
  }

  #end(ending: ServerError): void {
    this.#ending ??= ending;
    for (const listener of this.#listeners.values()) listener.reject(this.#ending);
    this.#listeners.clear();
  }
}
