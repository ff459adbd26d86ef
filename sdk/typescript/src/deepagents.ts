// A workspace as the backend of an agent from the package deepagents.

import { BaseSandbox } from "deepagents";
import type { ExecuteResponse, FileDownloadResponse, FileOperationError, FileUploadResponse } from "deepagents";
import type { GlobResult, GrepResult, LsResult, ReadResult } from "deepagents";
import { NotFoundError, ServerError, UsageError, WsError } from "./errors.js";
import { Transcript } from "./transcript.js";
import type { Workspace } from "./workspace.js";

/** The directories in which deepagents keeps its own notes. A sandbox can't write to /, so they go under /tmp. */
const NOTES = /^\/(large_tool_results|conversation_history)(\/|$)/;

function locate(path: string): string {
  return NOTES.test(path) ? `/tmp${path}` : path;
}

/** Runs an agent's commands and file tools in a workspace, where the changes stay until you apply them. */
export class WsSandbox extends BaseSandbox {
  readonly id: string;
  readonly workspace: Workspace;

  constructor(workspace: Workspace) {
    super();
    this.id = workspace.name;
    this.workspace = workspace;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const transcript = new Transcript();
    const result = await this.workspace.run(command, transcript.options);
    transcript.end(result);
    const { text, truncated } = transcript.take();
    return { output: text, exitCode: result.exitCode, truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files) {
      try {
        await this.workspace.write(locate(path), content);
        responses.push({ path, error: null });
      } catch (error) {
        responses.push({ path, error: await this.#classify(path, error) });
      }
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await this.workspace.read(locate(path)), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: await this.#classify(path, error) });
      }
    }
    return responses;
  }

  override ls(path: string): Promise<LsResult> {
    return super.ls(locate(path));
  }

  override read(path: string, offset?: number, limit?: number): Promise<ReadResult> {
    return super.read(locate(path), offset, limit);
  }

  override async grep(pattern: string, path = "/", glob?: string | null, most?: number | null): Promise<GrepResult> {
    return super.grep(pattern, await this.#searched(path), glob, most);
  }

  override async glob(pattern: string, path = "/"): Promise<GlobResult> {
    return super.glob(pattern, await this.#searched(path));
  }

  /** deepagents passes / when the model names no directory. The model means the project, not the whole system. */
  async #searched(path: string): Promise<string> {
    if (path !== "/") return locate(path);
    return (await this.workspace.run("pwd", { check: true })).stdout.toString().slice(0, -1);
  }

  /** Picks the nearest of the four errors that deepagents knows. */
  async #classify(path: string, error: unknown): Promise<FileOperationError> {
    if (!(error instanceof WsError) || error instanceof ServerError) throw error;
    if (error instanceof NotFoundError) return "file_not_found";
    if (path === "" || path.includes("\0")) return "invalid_path";
    if (error instanceof UsageError) throw error;
    const probe = await this.workspace.run(["test", "-d", locate(path)]);
    return probe.exitCode === 0 ? "is_directory" : "permission_denied";
  }
}
