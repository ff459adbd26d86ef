// Finds out what a project's tests miss.
//
// It sets the project up once. Then, in a fork for each, it plants twenty small bugs and runs the tests. The patch of
// each bug that the tests let through is saved: that is a test still to be written. No file of the project changes.
//
//     node mutants.mts --project ~/src/app --setup 'npm ci' --test 'npm test' --out /tmp/missed src/parse.js
//
// Node runs this file as it is from version 22.18. --image names an OCI image, and --at the project's path in it.

import { randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Project, type Workspace } from "ws-sandbox";

const OPPOSITES = { "==": "!=", "!=": "==", "<": ">=", ">": "<=", "+": "-", and: "or", "&&": "||" };
const OPERATOR = /(?<= )(==|!=|<|>|\+|and|&&)(?= )/;
const COMMENT = /^\s*(#|\/\/|\*)/;

interface Bug {
  path: string;
  line: number;
  content: Buffer; // of the whole file
}

function* bugsIn(path: string, source: Buffer): Generator<Bug> {
  const lines = source.toString("latin1").split("\n"); // latin1 keeps every byte
  for (const [index, line] of lines.entries()) {
    const wrong = line.replace(OPERATOR, (operator) => OPPOSITES[operator as keyof typeof OPPOSITES]);
    if (wrong !== line && !COMMENT.test(line)) {
      yield { path, line: index + 1, content: Buffer.from(lines.with(index, wrong).join("\n"), "latin1") };
    }
  }
}

async function patchIfMissed(base: Workspace, number: number, bug: Bug, test: string): Promise<Buffer | undefined> {
  const fork = await base.fork(`${base.name}-${number}`);
  try {
    await fork.write(bug.path, bug.content);
    const passed = (await fork.run(test, { timeout: 120 })).exitCode === 0;
    return passed ? await fork.patch({ paths: bug.path, since: base }) : undefined;
  } finally {
    await fork.discard({ purge: true });
  }
}

const { values: flags, positionals: files } = parseArgs({
  allowPositionals: true,
  options: {
    project: { type: "string", default: "." },
    setup: { type: "string", default: "true" },
    test: { type: "string" },
    out: { type: "string" },
    image: { type: "string" },
    at: { type: "string" },
    count: { type: "string", default: "20" },
  },
});
const { test, out } = flags;
const count = Number(flags.count);
if (!test || !out || files.length === 0 || !(count > 0)) {
  console.error("usage: mutants.mts --test SCRIPT --out DIR [--project DIR] [--setup SCRIPT] [--count N] FILE...");
  process.exit(2);
}
await mkdir(out, { recursive: true });

const project = await Project.open(flags.project, { image: flags.image, at: flags.at });
const base = project.workspace(`mutants-${randomUUID().slice(0, 6)}`);
try {
  await base.run(flags.setup, { check: true });
  await base.run(test, { check: true });
  const all: Bug[] = [];
  for (const path of files) all.push(...bugsIn(path, await base.read(path)));
  const stride = Math.max(Math.floor(all.length / count), 1);
  const bugs = all.filter((_, index) => index % stride === 0).slice(0, count);

  const queue = bugs.entries(); // the four workers share it
  const work = async () => {
    for (const [number, bug] of queue) {
      const patch = await patchIfMissed(base, number, bug, test);
      console.log(`${bug.path}:${bug.line}: ${patch ? "missed" : "caught"}`);
      if (patch) await writeFile(join(out, `${number}.patch`), patch);
    }
  };
  const workers = [work(), work(), work(), work()];
  await Promise.allSettled(workers); // so that each fork is discarded, even if another has failed
  await Promise.all(workers);
} finally {
  await base.discard({ purge: true });
  await project.close();
}
