import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { kafkaDestination } from "../../src/plugins/destinations/kafka/destination.js";
import { MessageMaker, messageKeys } from "../../src/plugins/destinations/kafka/messages.js";
import { s3Destination } from "../../src/plugins/destinations/s3/destination.js";
import { partitionsOf } from "../../src/plugins/destinations/s3/objects.js";
import { record, records } from "./support.js";

const faultOf = (definition, config) =>
  definition.config.safeParse(config).error?.issues[0].message;

describe("S3 keys", () => {
  const name = { format: 2, stamp: "19700101T000000000Z", nonce: "a" };
  const keyOf = (parts) => partitionsOf([record(0, {}, parts)], name)[0].key;
  const text = fc.oneof(
    fc.string({ unit: "binary", maxLength: 300, size: "max" }),
    fc.string({ unit: fc.constantFrom(..."/.%=a é\\"), maxLength: 1000, size: "large" }),
  );

  test("keep any origin and topic within its part, decodable, and within the limits", () => {
    fc.assert(
      fc.property(text, text, (origin, topic) => {
        const key = keyOf({ origin, topic, dataset: "é".repeat(64) });
        expect(key).toMatch(
          /^datasets\/[\w%~]+\/origin=[\w.%~-]*\/topic=[\w.%~-]*\/date=1970-01-01\/[\w.-]+$/,
        );
        expect(key.length).toBeLessThanOrEqual(1024 - 256);
        const [start, mark] = key.split("/")[3].slice("topic=".length).split("~");
        const decoded = decodeURIComponent(start);
        expect(mark ? topic.slice(0, decoded.length) : topic).toBe(decoded);
      }),
    );
  });

  test("differ for topics that only differ past the cut", () => {
    const folderOf = (end) => keyOf({ topic: `/${"x".repeat(900)}${end}` }).split("/")[2];
    expect(folderOf("a")).not.toBe(folderOf("b"));
  });

  test("split at midnight UTC, before 1970 too", () => {
    const times = [-86_400_000_000_001n, -86_400_000_000_000n, -1n, 0n, 86_399_999_999_999n];
    const partitions = partitionsOf(
      times.map((time, n) => record(n, {}, { time })),
      name,
    );
    expect(partitions.map(({ key, records }) => [key.split("/")[3], records.length])).toEqual([
      ["date=1969-12-30", 1],
      ["date=1969-12-31", 2],
      ["date=1970-01-01", 2],
    ]);
  });

  test("are the same for a retry, and differ for any part of the batch", () => {
    const key = (from, to) => partitionsOf(records(from, to), name)[0].key;
    expect(key(0, 9)).toBe(key(0, 9));
    expect(new Set([key(0, 9), key(0, 5), key(6, 9)]).size).toBe(3);
  });

  test("of a batch that an earlier release began depend on its first Record only", () => {
    const key = (from, to) => partitionsOf(records(from, to), { ...name, format: 1 })[0].key;
    expect(key(0, 5)).toBe(key(0, 9));
    expect(key(6, 9)).not.toBe(key(0, 9));
  });
});

describe("the configuration", () => {
  test.each([
    [{ bucket: "s3://maps/a" }, "the name alone"],
    [{ endpoint: "localhost:9000" }, "write http://HOST:PORT"],
    [{ endpoint: "http://me:hunter2@127.0.0.1" }, "no password"],
    [{ access_key_id: "a" }, "both access_key_id and secret_access_key"],
    [{ key_prefix: "a/../b" }, "no empty part"],
    [{ key_prefix: "a//" }, "no empty part"],
    [{ key_prefix: "é".repeat(128) }, "at most 255 bytes"],
    [{ batch: { max_size: "1GiB" } }, "up to 64MiB"],
    [{ timeout: 0 }, "above 0"],
  ])("of s3 refuses %j", (config, cause) => {
    expect(faultOf(s3Destination, { bucket: "maps", ...config })).toContain(cause);
  });

  test.each([
    [{ brokers: "kafka:port" }, "HOST:PORT"],
    [{ topic: "/odom" }, "not a Kafka topic"],
    [{ topic: "__consumer_offsets" }, "reserves"],
    [{ key: "a..b" }, "a path reads like"],
    [{ tls: { cert_file: "a.pem" } }, "both cert_file and key_file"],
    [{ max_message_size: 1 }, "at least 1KiB"],
  ])("of kafka refuses %j", (config, cause) => {
    expect(faultOf(kafkaDestination, { brokers: "a:1", ...config })).toContain(cause);
  });

  test("of kafka takes brokers with commas, and tls as a switch", () => {
    const parse = (tls) => kafkaDestination.config.parse({ brokers: "a:1, [::1]:2", tls });
    expect(parse(true)).toMatchObject({ brokers: [{ host: "a" }, { host: "::1" }], tls: {} });
    expect(parse(false).tls).toBeUndefined();
  });
});

describe("a Kafka message", () => {
  const maker = (config, warn = () => {}) => new MessageMaker(messageKeys.parse(config), { warn });

  test.each([
    [{ a: { b: "tb1" } }, "tb1"],
    [{ "a.b": "flat" }, "flat"],
    [{ a: { b: 0 } }, "0"],
    [{ a: { b: 2n ** 64n - 1n } }, "18446744073709551615"],
    [{ a: { b: [1, "x"] } }, '[1,"x"]'],
    [{ a: { b: null } }, "r17"],
    [7, "r17"],
  ])("of the payload %o has the key %s", (data, key) => {
    expect(maker({ key: "a.b" }).make(record(0, data)).key).toBe(key);
  });

  test("that lacks its key is warned of once", () => {
    const warn = vi.fn();
    const keyed = maker({ key: "constructor" }, warn);
    expect(records(0, 2).map((each) => keyed.make(each).key)).toEqual(["r17", "r17"]);
    expect(warn).toHaveBeenCalledOnce();
  });

  test("of a Dataset's row names the Dataset in a header", () => {
    expect(maker({}).make(record(0, {}, { dataset: "imu" })).headers.dataset).toBe("imu");
  });

  test.each(["/", "/.", "///", "/__consumer_offsets"])("has no topic for %s", (topic) => {
    expect(() => maker({}).make(record(0, {}, { topic }))).toThrow("is not a Kafka topic");
  });
});
