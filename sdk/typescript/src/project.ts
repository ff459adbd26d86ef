// A project, and the server that works on it.

import { resolve } from "node:path";
import { Connection, tooOld } from "./connection.js";
import { ServerError } from "./errors.js";
import { layered, type Path, type Settings } from "./values.js";
import * as wire from "./wire.js";
import { Workspace } from "./workspace.js";

export interface ProjectOptions extends Settings {
  /** The path of ws, if ws is not on PATH. */
  program?: string;
  /** Gets each message that the user should see. By default the messages go to standard error. */
  onNotice?: (message: string) => void;
}

function printNotice(message: string): void {
  console.warn(`ws: ${message}`);
}

/** A directory that commands run over. The end of "await using" closes it. */
export class Project implements AsyncDisposable {
  /** The real path of the directory. */
  readonly root: Path;
  readonly #connection: Connection;
  readonly #settings: Settings;

  private constructor(connection: Connection, root: Path, settings: Settings) {
    this.root = root;
    this.#connection = connection;
    this.#settings = settings;
  }

  /** Starts the server, or throws ServerError. The settings hold for all of the project's workspaces. */
  static async open(directory = ".", options: ProjectOptions = {}): Promise<Project> {
    const { program = "ws", onNotice = printNotice, ...settings } = options;
    const connection = new Connection(program, resolve(directory), onNotice);
    try {
      const hello = await connection.ask("hello", {});
      if (hello.protocol > wire.PROTOCOL) {
        throw new ServerError(`ws ${hello.version} is too new for this ws-sandbox`, "upgrade ws-sandbox");
      }
      if (hello.protocol < wire.PROTOCOL || hello.revision < wire.REVISION) throw tooOld(program);
      return new Project(connection, hello.project, layered({}, settings));
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** Stops the commands that still run. The workspaces keep their changes. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  /** Returns a handle on a workspace, and creates nothing. */
  workspace(name = "default", settings: Settings = {}): Workspace {
    return new Workspace(this, this.#connection, name, layered(this.#settings, settings));
  }

  /** Returns the names of the workspaces that exist. */
  async workspaces(): Promise<string[]> {
    return (await this.#connection.ask("workspaces", {})).names;
  }

  /** Takes back the latest apply, discard or rewind, of any workspace or of the one named. */
  undo(workspace = "", options: { prefer?: "mine" | "workspace"; live?: boolean } = {}): Promise<wire.UndoResult> {
    return this.#connection.ask("undo", { ...options, workspace });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
