// A command of the tool exec_command, which may outlast the tool call.

import { formatExecResponse, truncateOutput } from "@openai/agents-core/sandbox/internal";
import type { Process } from "../process.js";
import { Transcript } from "../transcript.js";

export class RunningCommand {
  readonly process: Process;
  readonly hasTerminal: boolean;
  readonly #transcript = new Transcript();
  readonly #exitCode: Promise<number>;

  /** Reads the output from now on, so that a server never waits for the model to look. */
  constructor(process: Process, hasTerminal: boolean) {
    this.process = process;
    this.hasTerminal = hasTerminal;
    this.#exitCode = process.wait(this.#transcript.options).then((result) => {
      this.#transcript.end(result);
      return result.exitCode;
    });
    this.#exitCode.catch(() => undefined); // the next report throws the error
  }

  /** Waits for the command to end, but no longer than the time given, and describes what is new. */
  async report(id: number, milliseconds: number, maxTokens?: number): Promise<{ text: string; hasEnded: boolean }> {
    const start = Date.now();
    let timer: NodeJS.Timeout | undefined;
    const timeUp = new Promise<undefined>((resolve) => (timer = setTimeout(resolve, milliseconds, undefined)));
    const exitCode = await Promise.race([this.#exitCode, timeUp]).finally(() => clearTimeout(timer));
    const hasEnded = exitCode !== undefined;
    const { text: output, originalTokenCount } = truncateOutput(this.#transcript.take().text, maxTokens);
    const wallTimeSeconds = (Date.now() - start) / 1000;
    const sessionId = hasEnded ? undefined : id;
    return { text: formatExecResponse({ output, originalTokenCount, wallTimeSeconds, exitCode, sessionId }), hasEnded };
  }
}
