/**
 * What two dc-engines say to each other; docs/adr/forward-extensions.md has the reasons.
 *
 *   sender   ["dc-engine.hello", [], {chunk, dc: {versions, heartbeat_ms}}]
 *   server   {ack, dc: "welcome", version, frame_bytes}
 *   sender   ["dc-engine.records", body, {chunk, compressed, dc: {hop, first}}]
 *   server   {ack}, {dc: "busy"} or {dc: "refused", reason}
 */
import { z } from "zod";
import { packValue, unpackValue } from "../../formats/msgpack/index.js";
import { writeFrame } from "./frame.js";

const VERSION = 1;

export const HELLO_TAG = "dc-engine.hello";
export const RECORDS_TAG = "dc-engine.records";

const helloSchema = z.object({ versions: z.array(z.number()), heartbeat_ms: z.number() });

const placeSchema = z.object({ hop: z.string().min(1).max(64), first: z.int().min(0) });

/** A sender numbers the Records of a hop from 0. This is the number of a frame's first. */
export type Place = z.output<typeof placeSchema>;

export const welcomeSchema = z.object({
  dc: z.literal("welcome"),
  version: z.literal(VERSION),
  frame_bytes: z.int().positive(),
});

export type Welcome = z.output<typeof welcomeSchema>;

export const BUSY: Uint8Array = packValue({ dc: "busy" });

export function writeHello(chunk: string, heartbeatMs: number): Buffer {
  const dc = { versions: [VERSION], heartbeat_ms: heartbeatMs };
  return writeFrame({ tag: HELLO_TAG, entries: [], dc }, chunk);
}

/** How often the sender wants a heartbeat. Undefined when the sender shares no version with us. */
export function readHello(dc: unknown): { heartbeatMs: number } | undefined {
  const { data } = helloSchema.safeParse(dc);
  return data?.versions.includes(VERSION) ? { heartbeatMs: data.heartbeat_ms } : undefined;
}

export function writeWelcome(chunk: Uint8Array, frameBytes: number): Uint8Array {
  const welcome: Welcome = { dc: "welcome", version: VERSION, frame_bytes: frameBytes };
  return packValue({ ack: unpackValue(chunk), ...welcome });
}

export function writeRefusal(reason: string): Uint8Array {
  return packValue({ dc: "refused", reason });
}

export function readPlace(dc: unknown): Place {
  const { data } = placeSchema.safeParse(dc);
  if (!data) throw new Error("it has no hop and sequence number");
  return data;
}
