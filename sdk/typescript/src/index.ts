export {
  BlockedError,
  CommandError,
  ConflictError,
  NotFoundError,
  RunningError,
  ServerError,
  TimeoutError,
  UsageError,
  WsError,
} from "./errors.js";
export type { OutputOptions, Process } from "./process.js";
export { Project, type ProjectOptions } from "./project.js";
export type { Chunk, Content, Path, Result, Settings } from "./values.js";
export type * as wire from "./wire.js";
export type { ApplyOptions, Command, PatchOptions, RunOptions, StartOptions, Workspace } from "./workspace.js";
