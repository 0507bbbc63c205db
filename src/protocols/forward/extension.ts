/**
 * What two dc-engines say to each other; docs/adr/forward-extensions.md has the reasons.
 *
 *   sender   ["dc-engine.hello", [], {chunk, dc: {versions, heartbeat_ms}}]
 *   server   {ack, dc: "welcome", version, frame_bytes}
 *   sender   ["dc-engine.records", body, {chunk, compressed, dc: {hop, first}}]
 *   server   {ack}, {dc: "busy"} or {dc: "refused", reason}
 *
 * The ack follows fsync. "busy" comes every `heartbeat_ms` while the sender waits, and "refused"
 * before a close. The body is that of `raw-records.ts`, and may be gzipped.
 *
 * In version 2 the hello also has `origin`, `engine`, `session` and `received`, and the welcome has
 * `session` and `received`. What follows them is in `link-session.ts`.
 *
 * A server that has taken a token speaks version 2, so a session can be resumed with less than a hello:
 *
 *   sender   [2, session, received]
 *   server   the welcome, or {dc: "forgotten"}, after which the sender says hello
 */
import { z } from "zod";
import { MsgpackCursor, packValue, unpackValue } from "../../formats/msgpack/index.js";
import { bufferOf } from "../../support/bytes.js";
import { writeFrame } from "./frame.js";

const VERSION = 1;
const LINK_VERSION = 2;

export const HELLO_TAG = "dc-engine.hello";
export const RECORDS_TAG = "dc-engine.records";

const helloSchema = z.object({ versions: z.array(z.number()), heartbeat_ms: z.number() });

const offsets = z.array(z.int().min(0)).max(16);
const sessionId = z.string().min(1).max(64);

const linkHelloSchema = z.object({
  versions: z.array(z.number()).refine((versions) => versions.includes(LINK_VERSION)),
  heartbeat_ms: z.number().positive().max(86_400_000),
  origin: z.string().min(1).max(255),
  engine: z.string().min(1).max(64),
  session: sessionId.optional(),
  received: offsets.default([]),
});

export type LinkHello = z.output<typeof linkHelloSchema>;

/** What a sender adds to its hello to offer version 2. */
export type LinkOffer = Omit<z.input<typeof linkHelloSchema>, "versions" | "heartbeat_ms">;

const RESUME_BYTES_MAX = 256;
const resumeSchema = z.tuple([z.literal(LINK_VERSION), sessionId, offsets]);

export interface Resume {
  readonly session: string;
  readonly received: readonly number[];
}

const placeSchema = z.object({ hop: z.string().min(1).max(64), first: z.int().min(0) });

/** A sender numbers the Records of a hop from 0. This is the number of a frame's first. */
export type Place = z.output<typeof placeSchema>;

const welcomeKeys = z.object({ dc: z.literal("welcome"), frame_bytes: z.int().positive() });

export const welcomeSchema = z.discriminatedUnion("version", [
  welcomeKeys.extend({ version: z.literal(VERSION) }),
  welcomeKeys.extend({ version: z.literal(LINK_VERSION), session: sessionId, received: offsets }),
]);

export type Welcome = z.output<typeof welcomeSchema>;

export type LinkWelcome = Extract<Welcome, { version: typeof LINK_VERSION }>;

export const BUSY: Uint8Array = packValue({ dc: "busy" });

export const FORGOTTEN: Uint8Array = packValue({ dc: "forgotten" });

/** On a link that resets often, every byte of the hello counts. */
const HELLO_CHUNK = "hello";

export function writeHello(heartbeatMs: number, offer?: LinkOffer): Buffer {
  const versions = offer ? [VERSION, LINK_VERSION] : [VERSION];
  const dc = { versions, heartbeat_ms: heartbeatMs, ...offer };
  return writeFrame({ tag: HELLO_TAG, entries: [], dc }, HELLO_CHUNK);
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

export function readLinkHello(dc: unknown): LinkHello | undefined {
  return linkHelloSchema.safeParse(dc).data;
}

export function writeResume({ session, received }: Resume): Uint8Array {
  return packValue([LINK_VERSION, session, received]);
}

/** Undefined for a frame of Forward, which starts with its tag. */
export function readResume(frame: Buffer): Resume | undefined {
  if (startsWithTag(frame)) return undefined;
  const { data } = resumeSchema.safeParse(frame.length <= RESUME_BYTES_MAX && unpackValue(frame));
  if (!data) throw new Error("it is no hello, and names no session");
  return { session: data[1], received: data[2] };
}

export function startsWithTag(frame: Buffer): boolean {
  const cursor = new MsgpackCursor(frame);
  return (
    cursor.kind === "array" && cursor.enter("array") > 0 && (cursor.kind as string) === "bytes"
  );
}

/** `chunk` is the hello's, if there was one. */
export function writeLinkWelcome(
  frameBytes: number,
  session: string,
  received: number[],
  chunk?: Uint8Array,
): Uint8Array {
  const common = { dc: "welcome", frame_bytes: frameBytes } as const;
  const welcome: Welcome = { ...common, version: LINK_VERSION, session, received };
  return packValue({ ack: chunk ? unpackValue(chunk) : HELLO_CHUNK, ...welcome });
}

export function writeRefusal(reason: string): Uint8Array {
  return packValue({ dc: "refused", reason });
}

export function readPlace(dc: unknown): Place {
  const { data } = placeSchema.safeParse(dc);
  if (!data) throw new Error("it has no hop and sequence number");
  return data;
}

/**
 * Version 2's frame of Records. The answer comes after fsync, and is the hop's next number.
 * `joined` is the id prefix of the Alerts' Records that the server's fleet store has already.
 */
export type RecordsCall = [hop: string, first: number, body: Uint8Array, joined: string | null];

export function readRecordsCall(request: unknown): Place & { body: Buffer; joined?: string } {
  const [hop, first, body, joined] = Array.isArray(request) ? request : [];
  if (!(body instanceof Uint8Array)) throw new Error("a frame of Records has no body");
  const prefix = typeof joined === "string" ? joined : undefined;
  return { ...readPlace({ hop, first }), body: bufferOf(body), joined: prefix };
}
