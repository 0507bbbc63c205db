/**
 * An intent is one JSON file, which never changes. Its name holds all that scheduling and retention
 * need, so that a long queue costs one listing and no reads:
 *
 *   <order>-<key>-<bytes>-<marks>.json
 *
 * `order` grows with each intent, `key` derives from the Record's id, `bytes` is the size of its
 * Files, and `marks` are short hashes of their paths.
 */
import { createHash } from "node:crypto";
import { z } from "zod";
import { FILE_OUTCOMES } from "../../record/files.js";
import type { Platform } from "../data-folder.js";

export const INTENT_VERSION = 1;

const MARK_LENGTH = 6;

/** More marks would not fit in a file name. */
const MARKS_MAX = 24;

/** A wall clock that shows an earlier time has not been set. */
const CLOCK_SET_MS: number = Date.UTC(2020, 0);

export const stampSchema = z.object({
  boot: z.string(),
  monotonic_ms: z.number(),
  wall_ms: z.number(),
});

const faultSchema = z.object({ cause: z.string(), error: z.string() });

const targetSchema = z.object({
  destination: z.string(),
  /** Without a key, the File gets the default key. */
  key: z.string().optional(),
  /** What is wrong with the Record itself. */
  refusal: faultSchema.optional(),
});

const fileSchema = z.object({
  /** The File's key in `local_paths`. */
  label: z.string(),
  /** The path as the Record gave it. */
  path: z.string(),
  /** The real path when the File was queued. It is only used to find intents that share a File. */
  place: z.string(),
  /** The File's size and modification time when it was queued, if it existed. */
  version: z.string().optional(),
  /** The File's Source names only finished Files, and names each later version again. */
  finished: z.boolean().optional(),
  targets: z.array(targetSchema),
});

export const intentSchema = z.object({
  version: z.literal(INTENT_VERSION),
  record: z.object({ id: z.string(), topic: z.string(), origin: z.string() }),
  queued: stampSchema,
  /** The keys that each status Record of the intent repeats. */
  about: z.array(z.tuple([z.string(), z.unknown()])),
  files: z.array(fileSchema),
});

export type Stamp = z.output<typeof stampSchema>;
export type FileFault = z.output<typeof faultSchema>;
export type Target = z.output<typeof targetSchema>;
export type IntendedFile = z.output<typeof fileSchema>;
export type Intent = z.output<typeof intentSchema>;

export interface NewIntent {
  readonly intent: Intent;
  readonly bytes: number;
}

export function stampNow({ clock, bootId }: Pick<Platform, "clock" | "bootId">): Stamp {
  const wall_ms = Number(clock.wallNs() / 1_000_000n);
  return { boot: bootId, monotonic_ms: Math.round(clock.monotonicMs()), wall_ms };
}

/** The wall clock counts only across boots, and only if it had been set. */
export function ageMsOf(then: Stamp, now: Stamp): number {
  if (then.boot === now.boot) return Math.max(now.monotonic_ms - then.monotonic_ms, 0);
  const byWall = now.wall_ms - then.wall_ms;
  return then.wall_ms >= CLOCK_SET_MS && byWall >= 0 ? byWall : now.monotonic_ms;
}

export function hashOf(text: string, length: number): string {
  return createHash("sha256").update(text).digest("hex").slice(0, length);
}

export function markOf(place: string): string {
  return hashOf(place, MARK_LENGTH);
}

/** A repeated Record has the same key. */
export function keyOf({ record, files }: Intent): string {
  return hashOf(JSON.stringify([record, files.map(({ path }) => path)]), 20);
}

export function nameOf({ intent, bytes }: NewIntent, order: number): string {
  const { files } = intent;
  const marks = files.length > MARKS_MAX ? [] : files.map(({ place }) => markOf(place));
  return `${String(order).padStart(17, "0")}-${keyOf(intent)}-${bytes}-${marks.join("")}.json`;
}

interface Named {
  readonly order: number;
  readonly key: string;
  readonly bytes: number;
  /** Empty if the name has no marks. */
  readonly marks: readonly string[];
}

export function readName(name: string): Named {
  const [, order = 0, key = name, bytes = 0, marks = ""] =
    /^(\d{17})-([0-9a-f]+)-(\d+)-([0-9a-f]*)\.json$/.exec(name) ?? [];
  const each = marks.match(/.{6}/g) ?? [];
  return { order: Number(order), key, bytes: Number(bytes), marks: each };
}

export function isIntentName(name: string): boolean {
  return name.endsWith(".json");
}

// The progress of an intent is a second file. Losing that file costs only a repeated upload.

const stateSchema = z.object({
  /** Absent while the File is still to be sent. */
  outcome: z.enum(FILE_OUTCOMES).optional(),
  cause: z.string().optional(),
  error: z.string().optional(),
  remote_path: z.string().optional(),
  size: z.number().optional(),
  /** The fingerprint of the content that was sent. */
  fingerprint: z.string().optional(),
  /** What was sent is not the version that the Record named. */
  changed: z.boolean().optional(),
  /** Whether the File is on disk, where the outcome does not say. */
  kept: z.boolean().optional(),
  /** The Shipper has acknowledged the outcome. */
  reported: z.boolean().optional(),
  mismatches: z.number().optional(),
  /** An unfinished multipart upload. */
  multipart: z
    .object({ id: z.string(), key: z.string(), part_bytes: z.number(), fingerprint: z.string() })
    .optional(),
});

export const progressSchema = z.object({
  version: z.literal(1),
  /** One for each target of each File, in the intent's order. */
  targets: z.array(stateSchema),
  /** The group has been reported as complete. */
  complete: z.boolean(),
  /** By index: the Files that are to be deleted, and may be gone already. */
  deleting: z.array(z.number()),
});

export type TargetState = z.output<typeof stateSchema>;
export type Multipart = NonNullable<TargetState["multipart"]>;
export type Progress = z.output<typeof progressSchema>;
