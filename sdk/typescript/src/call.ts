// One request that has input or output, from when it is sent until its reply.

import type { Connection, Method, Params, Reply } from "./connection.js";
import { TimeoutError } from "./errors.js";
import { type Chunk, type Content, pieces } from "./values.js";
import type * as wire from "./wire.js";

const LONGEST_TIMER = 2 ** 31 - 1; // Node takes a longer time for one millisecond

export class Call<M extends Method> {
  readonly connection: Connection;
  readonly id: number;
  #started: wire.Started | undefined;
  #reply: { result: Reply<M> } | { error: Error } | undefined;
  #interruption: { reason: unknown } | undefined;
  /** The output that has no ack yet. The server sends only a little ahead, so a slow reader slows the task. */
  readonly #unread: wire.Output[] = [];
  readonly #waiters = new Set<() => void>();

  constructor(connection: Connection, method: M, params: Params<M>) {
    this.connection = connection;
    this.id = connection.request(method, params, {
      started: (started) => this.#update(() => (this.#started = started)),
      output: (output) => this.#update(() => this.#unread.push(output)),
      resolve: (result) => this.#update(() => (this.#reply = { result: result as Reply<M> })),
      reject: (error) => this.#update(() => (this.#reply = { error })),
    });
  }

  /** Waits until the call has started. It returns undefined if the call has ended without starting. */
  async started(): Promise<wire.Started | undefined> {
    while (!this.#started && !this.#reply) await this.#change();
    return this.#started;
  }

  /** Sends the call's whole input in the background. If content throws, the call is interrupted. */
  feed(content: Content): void {
    this.#feed(content).catch((reason: unknown) => this.interrupt(reason));
  }

  /** Returns the next piece of output, or undefined once the call has ended. */
  async read(timeout?: number): Promise<Chunk | undefined> {
    while (this.#unread.length === 0 && !this.#reply) await this.#change(timeout);
    const output = this.#unread.shift();
    if (!output) return undefined;
    this.connection.notify("ack", this.id);
    return { stream: output.stream as Chunk["stream"], data: Buffer.from(output.data, "base64") };
  }

  /** Passes the output on, and returns the result. If onOutput throws, the call is interrupted. */
  async finish(onOutput?: (chunk: Chunk) => unknown): Promise<Reply<M>> {
    for (let chunk = await this.read(); chunk; chunk = await this.read()) {
      try {
        if (!this.#interruption) await onOutput?.(chunk);
      } catch (reason) {
        this.interrupt(reason);
      }
    }
    return this.result();
  }

  cancel(): void {
    if (!this.#reply) this.connection.notify("cancel", this.id);
  }

  /** Cancels the call. finish throws reason, but only once the call has ended and the workspace is at rest. */
  interrupt(reason: unknown): void {
    this.#interruption ??= { reason };
    this.cancel();
  }

  /** Returns the result of a call that has ended, or throws its error. */
  result(): Reply<M> {
    if (this.#interruption) throw this.#interruption.reason;
    if (!this.#reply) throw new Error("the call has not ended");
    if ("error" in this.#reply) throw this.#reply.error;
    return this.#reply.result;
  }

  async #feed(content: Content): Promise<void> {
    const input = pieces(content);
    if (!(await this.started())) return;
    for await (const data of input) {
      if (!(await this.#offer({ call: this.id, data }))) return;
    }
    await this.#offer({ call: this.id, end: true });
  }

  /** Reports whether the input was taken. A refusal means that the call wants no more, and its reply says why. */
  async #offer(input: wire.InputParams): Promise<boolean> {
    try {
      await this.connection.ask("input", input);
      return true;
    } catch {
      return false;
    }
  }

  #update(change: () => unknown): void {
    change();
    for (const wake of this.#waiters) wake();
  }

  /** Waits for the next message about the call. */
  #change(timeout?: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const wake = () => {
        clearTimeout(timer);
        this.#waiters.delete(wake);
        resolve();
      };
      const giveUp = () => {
        this.#waiters.delete(wake);
        reject(new TimeoutError("no output has come in time"));
      };
      const timer = timeout === undefined ? undefined : setTimeout(giveUp, Math.min(timeout * 1000, LONGEST_TIMER));
      this.#waiters.add(wake);
    });
  }
}
