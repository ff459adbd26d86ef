// A workspace as the sandbox of an agent from the package @openai/agents.

import { Manifest, normalizeSandboxClientCreateArgs } from "@openai/agents-core/sandbox";
import type { SandboxClient, SandboxClientCreateArgs, SandboxClientOptions } from "@openai/agents-core/sandbox";
import { deserializeManifest } from "@openai/agents-core/sandbox/internal";
import { UsageError } from "../errors.js";
import type { Workspace } from "../workspace.js";
import { refuse, WsSandboxSession, type WsSessionState } from "./session.js";

export type { WsSandboxSession, WsSessionState };

/** Gives an agent's sessions one workspace, where the changes stay until you apply them. */
export class WsSandboxClient implements SandboxClient<SandboxClientOptions, WsSessionState> {
  readonly backendId = "ws";
  readonly supportsDefaultOptions = true;
  readonly workspace: Workspace;

  constructor(workspace: Workspace) {
    this.workspace = workspace;
  }

  async create(args?: SandboxClientCreateArgs | Manifest, options?: SandboxClientOptions): Promise<WsSandboxSession> {
    const given = normalizeSandboxClientCreateArgs(args, options);
    if (Object.keys(given.options ?? {}).length > 0) refuse("client options", "give the workspace its settings");
    // The framework asks for a local snapshot by default, and a workspace is one.
    if (given.snapshot?.type === "remote") refuse("remote snapshots", "use ws push");
    const session = await this.#open(given.manifest, given.manifest.root);
    await session.applyManifest(given.manifest);
    return session;
  }

  async resume(state: WsSessionState): Promise<WsSandboxSession> {
    if (state.workspace !== this.workspace.name) {
      throw new UsageError(`the session was in the workspace ${state.workspace}`, "give the client that workspace");
    }
    return this.#open(state.manifest, state.askedRoot);
  }

  serializeSessionState({ workspace, askedRoot }: WsSessionState): Promise<Record<string, unknown>> {
    return Promise.resolve({ workspace, askedRoot });
  }

  deserializeSessionState(state: Record<string, unknown>): Promise<WsSessionState> {
    const manifest = deserializeManifest(state.manifest as Record<string, unknown>);
    return Promise.resolve({ manifest, workspace: String(state.workspace), askedRoot: String(state.askedRoot) });
  }

  /**
   * Puts the project at askedRoot, if there is an image that has no place of its own for the project.
   * Otherwise the session's manifest, from which the model learns the root, names where the project really is.
   */
  async #open(asked: Manifest, askedRoot: string): Promise<WsSandboxSession> {
    let workspace = this.workspace;
    let root = (await workspace.run("pwd", { check: true })).stdout.toString().slice(0, -1);
    if (workspace.settings.image && !workspace.settings.at && root === workspace.project.root) {
      workspace = workspace.with({ at: askedRoot });
      root = askedRoot;
    }
    const manifest = new Manifest({ root, entries: asked.entries, environment: asked.environment });
    const environment = await asked.resolveEnvironment();
    return new WsSandboxSession(workspace, { manifest, environment, askedRoot, workspace: workspace.name });
  }
}
