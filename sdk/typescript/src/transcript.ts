// A command's output as text for a model.

import { StringDecoder } from "node:string_decoder";
import type { OutputOptions } from "./process.js";
import type { Result } from "./values.js";

/** How many characters are kept from the beginning, and how many from the end. */
const KEPT = 1 << 20;

/** Both streams of a command, in the order of their arrival. Memory stays bounded, whatever the command prints. */
export class Transcript {
  readonly #stdout = new StringDecoder();
  readonly #stderr = new StringDecoder();
  #head = "";
  #tail = "";
  #dropped = 0;

  /** The options for run or wait that send the output here. */
  readonly options: OutputOptions = {
    onStdout: (data) => this.#add(this.#stdout.write(data)),
    onStderr: (data) => this.#add(this.#stderr.write(data)),
    capture: false,
  };

  /** Adds what ws knows about a failure, which the command's own output may not say. */
  end(result: Result): void {
    this.#add(this.#stdout.end() + this.#stderr.end());
    if (result.exitCode === 0) return;
    const stopped = result.stopped && `the command was stopped: ${result.stopped}`;
    const blocked = result.blocked.map((host) => `the sandbox refused a connection to ${host}`);
    for (const note of [result.problem, stopped, ...blocked, ...result.hints]) {
      if (note) this.#add(`\nws: ${note}`);
    }
  }

  /** Returns the text that has come since the last take. */
  take(): { text: string; truncated: boolean } {
    const truncated = this.#dropped > 0;
    const gap = truncated ? `\n[${this.#dropped} characters are left out]\n` : "";
    const text = this.#head + gap + this.#tail;
    this.#head = "";
    this.#tail = "";
    this.#dropped = 0;
    return { text, truncated };
  }

  #add(text: string): void {
    const room = KEPT - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail += text.slice(room);
    this.#dropped += Math.max(this.#tail.length - KEPT, 0);
    this.#tail = this.#tail.slice(-KEPT);
  }
}
