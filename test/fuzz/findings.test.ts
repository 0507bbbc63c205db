/** What the fuzzer has found, each in its smallest form. */
import { describe, expect, test } from "vitest";
import { frameOfCompressed } from "../../src/formats/image/compressed.js";
import { packValue } from "../../src/formats/msgpack/index.js";
import { codecFor } from "../../src/formats/payload.js";
import { BodyReader } from "../../src/protocols/forward/raw-records.js";
import { readBatches } from "../../src/protocols/kafka/batches.js";
import { slotOf } from "../../src/storage/log/latched-slot.js";
import { scratch } from "../support/files.js";
import { PROTOBUF } from "../support/typed-messages.js";
import { pngOf } from "./targets/images.js";
import { headOf, recordOf, sealed } from "./targets/kafka.js";
import { inFormat1, logFiles, readLog, rewriteBlock, rewriteSlot } from "./targets/log.js";

test.each([0.5, Number.NaN])("a peer's Record with the time %d is refused by name", (time) => {
  const channel = { topic: "/a", encoding: "json", origin: "o", idPrefix: "p" };
  const body = Buffer.concat([packValue({ channel }), packValue([0, 0, time, null, "{}"])]);
  expect(() => new BodyReader().read(body)).toThrow(`${time} is not a time in nanoseconds`);
});

test("a PNG with a chunk that is too short is called damaged", () => {
  const png = pngOf([["IHDR", Buffer.of(0, 0, 0, 4)]]);
  expect(() => frameOfCompressed("png", png)).toThrow("the PNG: it is damaged or cut short");
});

test.each([
  ["a float", "15 0000", "at values: it is cut short"],
  ["a packed float", "12 02 0000", "at values: it is cut short"],
  ["a map's entry", "52 01 10 20", "at tags: a key or value runs past the end of its entry"],
])("protobuf in which %s is cut short is refused by name", (_, hex, cause) => {
  const schema = { name: PROTOBUF.type, encoding: "protobuf", text: PROTOBUF.definition };
  const payload = Buffer.from(hex.replaceAll(" ", ""), "hex");
  expect(() => codecFor({ encoding: "protobuf", schema }).decode(payload)).toThrow(cause);
});

describe("a Kafka batch with a valid checksum", () => {
  const read = (...parts) =>
    readBatches(sealed(Buffer.concat(parts)), { offset: 10, aborted: [], withLabels: true });

  test("is parked when a number in it never ends", async () => {
    const endless = Buffer.concat([Buffer.alloc(200, 0x80), Buffer.alloc(9)]);
    const { messages, next } = await read(headOf(0, 2), endless);
    expect(messages).toMatchObject([{ offset: 11, fault: expect.stringContaining("64 bits") }]);
    expect(next).toBe(12);
  });

  test.each([
    ["past its end", 50],
    ["that it has had", 0],
  ])("gives no message an offset %s", async (_, second) => {
    const { messages } = await read(headOf(0, 2), recordOf(0), recordOf(second));
    const fault = expect.stringContaining(`claims the offset ${10 + second}`);
    expect(messages).toMatchObject([{ offset: 10 }, { offset: 11, fault }]);
  });

  test("is parked when its Snappy block claims a size below zero", async () => {
    const { messages } = await read(headOf(2, 1), Buffer.from("feffffff0f00", "hex"));
    expect(messages).toMatchObject([{ fault: expect.stringContaining("Snappy data is damaged") }]);
  });

  test("is refused when it ends before it starts, or has no header", async () => {
    await expect(read(headOf(0, -5))).rejects.toThrow("claims the offsets 10 to 4");
    await expect(read(Buffer.alloc(3))).rejects.toThrow("a batch has no header");
  });
});

describe("in the log, under a valid checksum,", () => {
  const replaced = (bytes, from, to) =>
    Buffer.from(bytes.toString("latin1").replace(from, to), "latin1");
  const inHeader = (from, to) => (block) => ({ header: replaced(block.header, from, to) });
  const inBody = (from, to) => (block) => {
    const { header, body } = inFormat1(block);
    return { header, body: replaced(body, from, to) };
  };
  const withNumber = (at, number) => (block) => {
    const body = Buffer.from(block.body);
    body.writeUInt32LE(number, at);
    return { body };
  };

  test.each([
    ["a header that is no JSON", inHeader("{", "<")],
    ["a header without its commit", inHeader("commit", "other")],
    ["a header with a time that is none", inHeader('"times":["', '"times":["x')],
    ["a body that is no JSON", inBody("[[", "<<")],
    ["a channel without routes", inBody("routes", "others")],
    ["a schema id that is a path", inBody(/[0-9a-f]{64}/, `../${"x".repeat(61)}`)],
    ["a payload that runs past its body", ({ body }) => ({ body: body.subarray(0, -1) })],
    ["a definition without routes", inHeader("routes", "others")],
    ["a channel that nothing defines", inHeader('"channels":[0]', '"channels":[7]')],
    ["more parts than the body has", withNumber(0, 2 ** 31)],
    ["a part that claims 4 GB", withNumber(8, 2 ** 32 - 1)],
    ["more Records than the table has", withNumber(20, 2 ** 30)],
    ["an empty body", () => ({ body: Buffer.alloc(0) })],
  ])("%s costs its block alone, and is reported", async (_, change) => {
    const dir = scratch();
    const files = await logFiles(dir);
    const path = [...files.keys()].findLast((name) => name.includes("/log/a/"));
    files.set(path, rewriteBlock(files.get(path), 0, change));
    const { records, damage } = await readLog(dir, files);
    expect(records).toHaveLength(14);
    expect(damage).toMatchObject([{ file: path, offset: 0 }]);
  });

  test.each(["{", "null", '{"commit":2}'])(
    "the checkpoint %s gives way to the other",
    async (json) => {
      for (const name of ["state.0", "state.1"]) {
        const dir = scratch();
        const files = await logFiles(dir);
        const path = `${dir}/${name}`;
        files.set(
          path,
          rewriteSlot(files.get(path), () => Buffer.from(json)),
        );
        expect((await readLog(dir, files)).records).toHaveLength(16);
      }
    },
  );
});

test.each([
  "null",
  '{"transforms":5}',
  '{"transforms":[null]}',
  '{"transforms":[{"child_frame_id":18446744073709551615}]}',
])("the static transforms %s are latched as any other message is", (json) => {
  const channel = { topic: "/tf_static", encoding: "json" };
  const schema = { name: "tf2_msgs/msg/TFMessage", encoding: "jsonschema", text: "{}" };
  const payload = Buffer.from(json);
  expect(slotOf({ channel: { ...channel, schema }, payload })).toBe(slotOf({ channel, payload }));
});
