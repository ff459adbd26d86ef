// A command that runs while the caller does other things.

import type { Call } from "./call.js";
import { type Chunk, type Content, pieces, type Result } from "./values.js";
import type * as wire from "./wire.js";

export interface OutputOptions {
  /** Gets the output as it comes. The command waits for a promise that this returns, and stops if this throws. */
  onStdout?: (data: Buffer) => unknown;
  onStderr?: (data: Buffer) => unknown;
  /** If false, the result holds no output. */
  capture?: boolean;
}

/** Waits for a command, and gathers the output that has not been read yet. */
export async function collect(call: Call<"run">, options: OutputOptions = {}): Promise<Result> {
  const kept = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  const callbacks = { stdout: options.onStdout, stderr: options.onStderr };
  const { exit_code: exitCode, ...rest } = await call.finish(({ stream, data }) => {
    if (options.capture ?? true) kept[stream].push(data);
    return callbacks[stream]?.(data);
  });
  return { exitCode, stdout: Buffer.concat(kept.stdout), stderr: Buffer.concat(kept.stderr), ...rest };
}

/** A command from start. It pauses while its output goes unread. The end of "await using" stops it. */
export class Process implements AsyncDisposable, AsyncIterable<Chunk> {
  /** For each published port of the command's, the port on this machine's loopback. */
  readonly ports: Readonly<Record<number, number>>;
  readonly #call: Call<"run">;
  #lastInput: Promise<unknown> = Promise.resolve();

  constructor(call: Call<"run">, started: wire.Started) {
    this.#call = call;
    this.ports = Object.fromEntries(started.ports.map((port) => [port.port, port.host_port]));
  }

  /** Returns the next piece of output, or undefined at the end. After timeout seconds it throws TimeoutError. */
  async read({ timeout }: { timeout?: number } = {}): Promise<Chunk | undefined> {
    const chunk = await this.#call.read(timeout);
    if (!chunk) this.#call.result(); // throws if the output has ended for a failure
    return chunk;
  }

  /** Sends input, and waits until the command has room for it. */
  write(content: Content): Promise<void> {
    const input = pieces(content);
    return this.#inOrder(async () => {
      for await (const data of input) await this.#call.connection.ask("input", { call: this.#call.id, data });
    });
  }

  /** Ends the input. On a terminal, that is Ctrl-D. */
  closeStdin(): Promise<void> {
    return this.#inOrder(() => this.#call.connection.ask("input", { call: this.#call.id, end: true }));
  }

  /** Sends a signal to the command's process group. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    await this.#call.connection.ask("signal", { call: this.#call.id, signal });
  }

  /** Changes the size of the command's terminal. */
  async resize(rows: number, columns: number): Promise<void> {
    await this.#call.connection.ask("resize", { call: this.#call.id, rows, columns });
  }

  /** Waits for the command to end. The result has the output that has not been read yet. */
  wait(options: OutputOptions = {}): Promise<Result> {
    return collect(this.#call, options);
  }

  /** Kills the command if it still runs, and keeps its changes. */
  stop(): Promise<Result> {
    this.#call.cancel();
    return this.wait();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk> {
    for (let chunk = await this.read(); chunk; chunk = await this.read()) yield chunk;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#call.cancel();
    while (await this.#call.read());
  }

  /** The server takes one input at a time, so input waits for earlier input that the caller has not awaited. */
  async #inOrder(send: () => Promise<unknown>): Promise<void> {
    const sent = this.#lastInput.then(send);
    this.#lastInput = sent.catch(() => undefined);
    await sent;
  }
}
