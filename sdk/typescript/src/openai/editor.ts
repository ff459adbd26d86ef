// The file operations of the tool apply_patch.

import { applyDiff, type Editor } from "@openai/agents-core";
import { UsageError } from "../errors.js";
import type { Workspace } from "../workspace.js";

/** Throws on other bytes, which would not survive being written back. */
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** locate makes a path of the model's absolute. */
export function editorOf(workspace: Workspace, locate: (path: string) => string): Editor {
  return {
    async createFile({ path, diff }) {
      const probe = await workspace.run(["test", "-e", locate(path)]);
      if (probe.exitCode === 0) throw new UsageError(`${path} exists already`, "update the file instead");
      await workspace.write(locate(path), applyDiff("", diff, "create"));
    },

    async updateFile({ path, diff, moveTo }) {
      const from = locate(path);
      const to = locate(moveTo ?? path);
      const content = applyDiff(utf8.decode(await workspace.read(from)), diff);
      if (to !== from) {
        // A move keeps the file's permissions, which writing a new file would not.
        const move = '[ ! -d "$2" ] && mkdir -p "${2%/*}/" && mv "$1" "$2"';
        await workspace.run(["/bin/sh", "-c", move, "move", from, to], { check: true });
      }
      await workspace.write(to, content);
    },

    async deleteFile({ path }) {
      await workspace.remove(locate(path));
    },
  };
}
