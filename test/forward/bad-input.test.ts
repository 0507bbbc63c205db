import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Hops } from "../../src/plugins/sources/forward/hops.js";
import { entriesOf } from "../../src/protocols/forward/entries.js";
import { readFrame } from "../../src/protocols/forward/frame.js";
import { BodyReader, BodyWriter, PackedRecords } from "../../src/protocols/forward/raw-records.js";
import { Splitter } from "../../src/protocols/forward/splitter.js";
import { range } from "../support/basics.js";
import { array, dial, eventTime, hex, makeCertificates, pack, startServer } from "./support.js";

const good = (chunk) => pack(["t", 1, { chunk }, { chunk }]);
const deep = Buffer.alloc(100_000, 0x91);
const hello = pack([
  "dc-engine.hello",
  [],
  { chunk: "h", dc: { versions: [1], heartbeat_ms: 1e4 } },
]);

test.each([
  [/not an array/, Buffer.from("GET / HTTP/1.1\r\n")],
  [/0xc1/, hex("c1")],
  [/larger than 1048576/, hex("93 a174 c6 7fffffff")],
  [/larger than 1048576/, hex("93 a174 dd ffffffff")],
  [/nested/, deep],
  [/nested/, pack(["t", deep])],
  [/inflates past/, pack(["t", gzipSync(Buffer.alloc(20e6)), { compressed: "gzip" }])],
  [/gzip is damaged/, pack(["t", hex("1f8b0000"), { compressed: "gzip" }])],
  [/not gzip/, pack(["t", hex("00"), { compressed: "zstd" }])],
  [/cut short/, pack(["t", hex("92 01")])],
  [/entry 1 is not/, pack(["t", gzipSync(Buffer.alloc(1e5)), { compressed: "gzip" }])],
  [/entry 2 is not/, pack(["t", [[1, {}], 5]])],
])("a frame refused as %s costs only its own connection", async (reason, frame) => {
  const { port, stored, warnings } = await startServer({ max_frame_size: "1MiB" });
  const [bystander, client] = [await dial(port), await dial(port)];
  client.send(good("before"), frame, good("after"));
  await client.closed;
  expect([client.acks(), warnings]).toEqual([["before"], [expect.stringMatching(reason)]]);
  bystander.send(good("last"));
  await bystander.acked("last");
  expect((await stored(2)).map(({ data }) => data.chunk)).toEqual(["before", "last"]);
});

test("refuses a frame of over a million entries", () => {
  const frame = pack(["t", Buffer.alloc(3_000_003, hex("92 01 80"))]);
  expect(() => readFrame(frame, 1e7)).toThrow(/more than 1000000 entries/);
});

test("refuses JSON that is too deep, too long or no frame", async () => {
  const { port, warnings } = await startServer({ max_frame_size: "4KiB" });
  for (const text of ["[".repeat(100), `["${"x".repeat(5000)}`, "[1,,]", '{"a":1}']) {
    const client = await dial(port);
    client.send(Buffer.from(text));
    await client.closed;
  }
  expect(warnings).toHaveLength(4);
});

test("a flood of refusals is counted, and logged as a few lines and a total", async () => {
  const { port, warnings, engine, counts } = await startServer();
  for (const client of await Promise.all(range(40).map(() => dial(port)))) {
    client.send(hex("c1"));
    await client.closed;
  }
  expect((await counts()).causes.faults).toEqual({ refused_frame: 40 });
  await engine.stop();
  expect((await counts()).causes.faults).toEqual({ refused_frame: 40 });
  expect([warnings.length, warnings.at(-1)]).toEqual([11, "refused 40 in all"]);
});

test("closes the connection that is one too many, and takes one again later", async () => {
  const { port, warned } = await startServer({ max_connections: 1 });
  const first = await dial(port);
  await (await dial(port)).closed;
  await warned(/max_connections/);
  first.socket.end(good("first"));
  await first.closed;
  const next = await dial(port);
  next.send(good("next"));
  await next.acked("next");
});

test("past max_pending_size the largest unfinished frame is refused", async () => {
  const { port, warned } = await startServer({ max_frame_size: "1MiB", max_pending_size: "1MiB" });
  const frame = (size) => pack(["t", 1, { pad: "x".repeat(size) }, { chunk: "c" }]);
  const [large, small] = [await dial(port), await dial(port)];
  large.send(frame(900_000).subarray(0, -1));
  small.send(frame(400_000).subarray(0, -1));
  await Promise.all([large.closed, warned(/max_pending_size/)]);
  small.send(Buffer.from("c"));
  await small.acked("c");
});

test("gives up a frame that stalls or is cut short, and keeps an idle connection", async () => {
  const { port, warned } = await startServer({ timeout: "200ms" });
  const [idle, stalled, cut] = [await dial(port), await dial(port), await dial(port)];
  stalled.send(good("c").subarray(0, 5));
  cut.socket.end(good("c").subarray(0, 7));
  await Promise.all([stalled.closed, warned(/silent 5 bytes into/), warned(/ended 7 bytes into/)]);
  idle.send(good("c"));
  await idle.acked("c");
});

test("takes nothing from a sender that skips, stalls or floods the handshake", async () => {
  const { port, warnings, counts } = await startServer({ shared_key: "k", timeout: "300ms" });
  for (const bytes of [good("c"), hex("c0"), hex("96 db 00010000")]) {
    const client = await dial(port);
    client.send(bytes);
    await client.closed;
  }
  expect(warnings.join("\n")).toMatch(/needs a PING.*\n.*did not finish.*\n.*larger than 4096/);
  expect((await counts()).received).toBe(0);
});

test("gives up a sender that never begins TLS", async () => {
  const { port, warned } = await startServer({ tls: makeCertificates().server, timeout: "200ms" });
  await (await dial(port)).closed;
  await warned(/TLS failed/);
});

test("tells a dc-engine why it is refused, and treats a later version as a plain sender", async () => {
  const { port } = await startServer();
  const [peer, later] = [await dial(port), await dial(port)];
  peer.send(
    hello,
    pack(["dc-engine.records", pack([7, 0, 0, null, ""]), { dc: { hop: "a", first: 0 } }]),
  );
  later.send(pack(["dc-engine.hello", [], { chunk: "h", dc: { versions: [9], heartbeat_ms: 1 } }]));
  await Promise.all([peer.closed, later.acked("h")]);
  expect(peer.answers()[1]).toEqual({
    dc: "refused",
    reason: expect.stringMatching(/no known channel/),
  });
  expect(later.answers()).toEqual([{ ack: "h" }]);
});

test("damaged frames give the same entries or the same refusal, however they are split", () => {
  const entry = array(eventTime(1, 2), pack({ a: [1, "b", 0.5], c: null }));
  const stream = Buffer.concat([
    array(pack("a"), array(entry, entry), pack({ chunk: "c", size: 2 })),
    pack(["b", Buffer.concat([entry, entry])]),
    pack(["c", gzipSync(entry), { compressed: "gzip" }]),
    pack(["d", [[[3, { m: 1 }], {}]]]),
    good("e"),
  ]);
  const read = (bytes, step) => {
    const [splitter, seen] = [new Splitter(), []];
    try {
      for (let at = 0; at < bytes.length; at += step) {
        splitter.push(bytes.subarray(at, at + step));
        for (let frame = splitter.next(1e5); frame; frame = splitter.next(1e5)) {
          seen.push(readFrame(frame, 1e5));
        }
      }
    } catch (error) {
      expect(error.constructor).not.toBe(TypeError);
      seen.push("refused");
    }
    // A frame that has passed must never throw later, when it would end the whole Source.
    return seen.map((frame) =>
      frame.entries
        ? [...entriesOf(frame)].map(({ time, payload }) => `${time} ${payload}`)
        : frame,
    );
  };
  const edits = fc.array(fc.tuple(fc.nat(stream.length - 1), fc.nat(255)), { maxLength: 4 });
  fc.assert(
    fc.property(edits, fc.integer({ min: 1, max: 40 }), (changes, step) => {
      const bytes = Buffer.from(stream);
      for (const [at, byte] of changes) bytes[at] = byte;
      expect(read(bytes, step)).toEqual(read(bytes, bytes.length));
    }),
    { numRuns: 1000 },
  );
});

test("both ends forget their definitions together, when there are too many", () => {
  const records = range(60).map((n) => {
    const schema = { name: "a/msg/B", encoding: "ros2msg", text: `${n % 30}`.repeat(100_000) };
    const channel = { topic: `/${n}`, encoding: "cdr", origin: "r", idPrefix: "p", schema };
    return { channel, serial: n, time: -1n, payload: Uint8Array.of(n) };
  });
  const [writer, reader] = [new BodyWriter(), new BodyReader()];
  const packed = new PackedRecords(records);
  for (const [index, record] of records.entries()) {
    expect(reader.read(writer.write(packed, index, 1).bytes)).toEqual([record]);
  }
});

test("a robot in a crash loop pushes out its own hops, and no other's", () => {
  const hops = new Hops({}, 10);
  hops.advance("quiet", 5, "r1");
  for (const n of range(100)) hops.advance(`loop${n}`, 1, "r2");
  const kept = Object.entries(hops.takeChanges()).filter(([, mark]) => mark !== null);
  const restored = new Hops(Object.fromEntries(kept), 10);
  expect([kept.length, restored.next("quiet"), restored.next("loop99")]).toEqual([10, 5, 1]);
});
