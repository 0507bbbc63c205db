import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { MsgpackCursor, msgpackToJson, packValue } from "../../../src/formats/msgpack/index.js";
import { entriesOf, writeEntry } from "../../../src/protocols/forward/entries.js";
import {
  readHello,
  readLinkHello,
  readPlace,
  readResume,
} from "../../../src/protocols/forward/extension.js";
import { readFrame, writeAcks, writeFrame } from "../../../src/protocols/forward/frame.js";
import { ClientHandshake, ServerHandshake } from "../../../src/protocols/forward/handshake.js";
import {
  BodyReader,
  BodyWriter,
  PackedRecords,
} from "../../../src/protocols/forward/raw-records.js";
import { Splitter } from "../../../src/protocols/forward/splitter.js";
import { BadRecordError } from "../../../src/support/errors.js";
import { mutateBytes, mutateText } from "../mutate.js";
import { attempt, checkClear, refused, type Target } from "../target.js";
import { MSGPACK_TOKENS, packMutated } from "./payloads.js";

const BYTES_MAX = 1024 * 1024;

/** Gives the bytes in pieces, as a socket does, and each whole frame to `use`. */
export function receive(random, bytes: Buffer, use: (frame: Buffer) => void) {
  const splitter = new Splitter();
  try {
    for (let at = 0, size = 0; at < bytes.length; at += size) {
      size = 1 + random.below(random.pick([4, 100, 2 * bytes.length]));
      splitter.push(bytes.subarray(at, at + size));
      for (let frame = splitter.next(BYTES_MAX); frame; frame = splitter.next(BYTES_MAX))
        use(frame);
    }
    return splitter.pending === 0;
  } catch (error) {
    return refused(error, error instanceof BadRecordError ? BadRecordError : Error);
  }
}

export const damaged = (random, bytes) => mutateBytes(random, bytes, MSGPACK_TOKENS);

function readEntries(bytes: Buffer) {
  const frame = readFrame(bytes, BYTES_MAX);
  if (frame.chunk) writeAcks([frame.chunk]);
  readHello(frame.dc);
  readLinkHello(frame.dc);
  // A frame that was accepted is acknowledged, so its entries must not throw.
  try {
    for (const { payload, fault } of entriesOf(frame)) {
      if (fault) checkClear(fault);
      else attempt(() => msgpackToJson(payload));
    }
  } catch (error) {
    assert.fail(error.stack);
  }
}

export const forward: Target = () => {
  const record = { n: 1, text: "hello" };
  const options = { chunk: "id", size: 2, metadata: { a: 1 }, fluent_signal: 0 };
  const entry = writeEntry(1_700_000_000_000_000_123n, packValue(record));
  const packed = Buffer.concat([entry, packValue([[1.5, { a: "b" }], record]), entry]);
  const offer = { origin: "r17", engine: "e", session: "s", received: [1, 0, 300, 0] };
  const listed = [1_700_000_000, record];
  const plain = [
    ["tag", 1_700_000_000.5, record, options],
    ["tag", [listed, [[0, {}], record]], options],
    ["dc-engine.hello", [], { chunk: "id", dc: { versions: [1], heartbeat_ms: 100 } }],
    ["dc-engine.hello", [], { chunk: "id", dc: { versions: [2], heartbeat_ms: 100, ...offer } }],
  ];
  const makers = [
    (random) => packMutated(random, random.pick([...plain, ["tag", packed, options]])),
    (random) => damaged(random, packValue(random.pick(plain))),
    (random) => damaged(random, writeFrame({ tag: "t", entries: [entry, entry] }, "id")),
    (random) => writeFrame({ tag: "t", entries: damaged(random, packed) }, "id", "gzip"),
    (random) => packValue(["t", damaged(random, gzipSync(packed)), { compressed: "gzip" }]),
    (random) => Buffer.from(mutateText(random, JSON.stringify(random.pick(plain)), [..."[]{},"])),
  ];
  return (random) => receive(random, Buffer.from(random.pick(makers)(random)), readEntries);
};

export const forwardPeer: Target = () => {
  const schema = { name: "p/msg/A", encoding: "ros2msg", text: "int8 a" };
  const names = { topic: "/a", encoding: "cdr", origin: "robot", idPrefix: "p" };
  const channel = { ...names, schema, attrs: { a: "b" }, attrNames: ["x", "y"] };
  const records = [1, 2].map((serial) => {
    return { channel, serial, time: 2n ** 60n, attrValues: ["v", null], payload: Buffer.alloc(5) };
  });
  const body = new BodyWriter().write(new PackedRecords(records), 0, BYTES_MAX).bytes;
  const values = [];
  for (const cursor = new MsgpackCursor(body); !cursor.done; ) values.push(cursor.value());
  return (random) => {
    const resume = [2, "session", [1, 0, 300, 0]];
    if (random.oneIn(10))
      return receive(random, Buffer.from(packMutated(random, resume)), readResume);
    const changed = random.below(values.length);
    const pack = (value, at) => (at === changed ? packMutated(random, value) : packValue(value));
    const entries = random.oneIn(3) ? damaged(random, body) : Buffer.concat(values.map(pack));
    const frame = writeFrame({ tag: "t", entries, dc: { hop: "h", first: 0 } }, "id");
    return receive(random, random.oneIn(8) ? damaged(random, frame) : frame, (bytes) => {
      const { dc, entries: given } = readFrame(bytes, BYTES_MAX, true);
      readPlace(dc);
      new BodyReader().read(given);
    });
  };
};

export const forwardHandshake: Target = () => {
  const login = { username: "user", password: "word" };
  const server = new ServerHandshake("key", [login]);
  const client = new ClientHandshake({ key: "key", hostname: "robot", ...login });
  const helo = ["HELO", { nonce: Buffer.alloc(16, 1), auth: Buffer.alloc(16, 2), keepalive: true }];
  const digest = "0".repeat(128);
  const steps = [
    [helo, (frame) => client.ping(frame)],
    [["PING", "robot", "salt", digest, "user", digest], (frame) => server.answer(frame)],
    [["PONG", true, "", "dc-engine", digest], (frame) => client.verify(frame)],
  ];
  return (random) => {
    const [value, use] = random.pick(steps);
    const bytes = random.oneIn(2) ? packMutated(random, value) : damaged(random, packValue(value));
    return receive(random, bytes, use);
  };
};
