// What the methods take and return, apart from the types in wire.

import { Readable } from "node:stream";
import type * as wire from "./wire.js";

/** A name or an argument. A name that comes back is a string, or a Buffer if it is not UTF-8. */
export type Path = wire.Bytes;

/** Text, bytes, or pieces of either, such as a Readable. */
export type Content = string | Uint8Array | Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>;

type CamelCase<Key> = Key extends `${infer Head}_${infer Tail}` ? `${Head}${Capitalize<CamelCase<Tail>>}` : Key;

/** A type of wire, with keys such as allowHost for allow_host. */
export type Camel<T> = { [Key in keyof T as CamelCase<Key>]: T[Key] };

/** The sandbox flags of ws try. Times are in seconds, sizes are in bytes, and -1 is no limit. */
export type Settings = Camel<wire.Sandbox>;

/** How a command ended. */
export interface Result {
  /** 128+N after signal N, 124 after a timeout, and 127 if the program was not found. */
  exitCode: number;
  stdout: Buffer;
  stderr: Buffer;
  /** The step that holds the command's changes. */
  step: number;
  /** Why ws ended the command, such as "timeout" or "cancelled"; "" if the command ended by itself. */
  stopped: string;
  /** Why the command could not be started. */
  problem: string;
  /** The hosts that the command was refused. */
  blocked: string[];
  /** What the sandbox withheld, which may be why the command failed. */
  hints: string[];
  /** The files in which your later edits collide with the workspace's. */
  conflicts: Path[];
  usage: wire.Usage;
}

/** A piece of a command's output. */
export interface Chunk {
  stream: "stdout" | "stderr";
  data: Buffer;
}

const PIECE = 256 << 10;

/** Cuts content into pieces that fit in a message, and encodes each. */
export function pieces(content: Content): AsyncGenerator<string> {
  // A stream can fail before its turn to be read. Without a listener that ends the program; with one, the read throws.
  if (content instanceof Readable) content.on("error", () => undefined);
  return encoded(content);
}

async function* encoded(content: Content): AsyncGenerator<string> {
  for await (const part of isBytes(content) ? [content] : content) {
    const bytes = typeof part === "string" ? Buffer.from(part) : part;
    for (let start = 0; start < bytes.length; start += PIECE) {
      yield Buffer.from(bytes.subarray(start, start + PIECE)).toString("base64");
    }
  }
}

export function isBytes(value: unknown): value is wire.Bytes {
  return typeof value === "string" || value instanceof Uint8Array;
}

/** Converts one path or several for a message. */
export function names(paths: Path | readonly Path[]): Path[] {
  return isBytes(paths) ? [paths] : [...paths];
}

/** Gives options the keys of the protocol. Unknown keys stay, so that the server refuses a misspelt restriction. */
export function snakeCase<T>(options: Camel<T>): T {
  const rename = (key: string) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(options).map(([key, value]) => [rename(key), value])) as T;
}

/** Lays settings over others. Lists and variables add up, so that adding to hide never reveals a file. */
export function layered(base: Settings, top: Settings): Settings {
  const merged: Record<string, unknown> = { ...base };
  for (const [key, value] of Object.entries<unknown>(top)) {
    if (value === undefined || value === null) continue;
    if (Array.isArray(value) || Array.isArray(merged[key])) {
      merged[key] = [merged[key] ?? [], value].flat();
    } else {
      merged[key] = key === "env" ? { ...base.env, ...top.env } : value;
    }
  }
  return merged;
}
