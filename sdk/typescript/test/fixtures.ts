// Projects and images for the tests, which run against the installed package and the ws on PATH.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { type Process, Project } from "ws-sandbox";

/** Opens a new project that has the file a. Its home is in the present directory, which the caller removes. */
export async function newProject(t: TestContext): Promise<{ project: Project; root: string; home: string }> {
  const home = mkdtempSync(resolve("home-"));
  const root = join(home, "project");
  mkdirSync(root);
  writeFileSync(join(root, "a"), "one\n");
  Object.assign(process.env, { HOME: home, WS_HOME: join(home, "state") });
  const project = await Project.open(root);
  t.after(() => project.close());
  return { project, root, home };
}

export async function readUntil(process: Process, wanted: string): Promise<void> {
  for (let seen = ""; !seen.includes(wanted); ) {
    const chunk = await process.read({ timeout: 60 });
    assert.ok(chunk, `the output ended without ${wanted}: ${seen}`);
    seen += chunk.data.toString();
  }
}

/** Turns the frameworks' tracing off, and refuses to go on where a real service could be reached. */
export function goOffline(): void {
  assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this with scripts/test-typescript");
  Object.assign(process.env, { OPENAI_AGENTS_DISABLE_TRACING: "1", LANGSMITH_TRACING: "false" });
}

/** Returns the name of a new image, which has this machine's sh and cat. */
export function newImage(directory: string): string {
  const blobs = join(directory, "blobs/sha256");
  mkdirSync(blobs, { recursive: true });
  const store = (kind: string, content: Buffer | object) => {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const hash = createHash("sha256").update(bytes).digest("hex");
    writeFileSync(join(blobs, hash), bytes);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: `sha256:${hash}`, size: bytes.length };
  };
  const pack = "tar -chP --transform 's,^/,,' /bin/sh /bin/cat $(ldd /bin/sh /bin/cat | grep -o '/[^ ]* ' | sort -u)";
  const layer = store("layer.v1.tar", execFileSync("sh", ["-c", pack], { maxBuffer: 64 << 20 }));
  const config = store("config.v1+json", {
    os: "linux",
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    config: { Env: ["PATH=/bin"] },
    rootfs: { type: "layers", diff_ids: [layer.digest] },
  });
  const mediaType = "application/vnd.oci.image.manifest.v1+json";
  const manifest = store("manifest.v1+json", { schemaVersion: 2, mediaType, config, layers: [layer] });
  writeFileSync(join(directory, "index.json"), JSON.stringify({ schemaVersion: 2, manifests: [manifest] }));
  writeFileSync(join(directory, "oci-layout"), '{"imageLayoutVersion":"1.0.0"}');
  return `oci:${directory}`;
}
