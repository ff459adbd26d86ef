// The errors. Each is a WsError.

import type { Path, Result } from "./values.js";
import type * as wire from "./wire.js";

/** A failure that ws has explained. */
export class WsError extends Error {
  /** What to do next. It may be empty. */
  readonly hint: string;
  /** If an apply or an undo was stopped, the files in the way. */
  readonly paths: Path[];
  /** If an apply or an undo was stopped, every reason. */
  readonly outcome: wire.OutcomeReport | undefined;

  constructor(message: string, hint = "", paths: Path[] = [], outcome?: wire.OutcomeReport) {
    super(hint ? `${message}\n${hint}` : message);
    this.name = new.target.name;
    this.hint = hint;
    this.paths = paths;
    this.outcome = outcome;
  }
}

/** An argument or the configuration is wrong. */
export class UsageError extends WsError {}

/** Your own edits to paths collide with the workspace's, or the digest that you expected is stale. */
export class ConflictError extends WsError {}

/** A check has failed, or a finding in paths blocks the apply. */
export class BlockedError extends WsError {}

/** A command is running in the workspace. Stop it, or pass live. */
export class RunningError extends WsError {}

/** There is no such file. */
export class NotFoundError extends WsError {}

/** ws is missing, is of the wrong version, or has ended. */
export class ServerError extends WsError {}

/** Process.read has had no output in the time given. The command goes on. */
export class TimeoutError extends WsError {}

/** A command that was run with check has failed, or a command could not be started. */
export class CommandError extends WsError {
  readonly result: Result;

  constructor(result: Result) {
    const detail = result.problem || result.stopped || result.stderr.subarray(-2000).toString().trim();
    super(`the command exited with ${result.exitCode}: ${detail}`, result.hints.join("\n"));
    this.result = result;
  }
}

const KINDS: Record<string, typeof WsError> = {
  usage: UsageError,
  conflict: ConflictError,
  blocked: BlockedError,
  running: RunningError,
  "not-found": NotFoundError,
};

const FAILED_CALL = -32000;

export interface ReplyError {
  code: number;
  message: string;
  data?: wire.Failure;
}

/** Converts the error of a reply. */
export function errorOf({ code, message, data }: ReplyError): WsError {
  if (code !== FAILED_CALL || !data) return new UsageError(message);
  const Kind = KINDS[data.code] ?? WsError;
  return new Kind(message, data.hint, data.paths, data.outcome ?? undefined);
}
