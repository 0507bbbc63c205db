import fc from "fast-check";
import kafkajs from "kafkajs";
import { expect, test } from "vitest";
import { ReadingParser, readingJson } from "../../src/formats/json/reading.js";
import { ReadingScan, SCANNED_PATHS } from "../../src/formats/json/reading-scan.js";
import { partitionOf } from "../../src/protocols/kafka/partitioner.js";
import { fleetReading } from "../../src/record/reading.js";
import { range } from "../support/basics.js";

const TIME = 1_715_938_200_250_001_000n;
const SOUND = readingJson("tb1", TIME, [1, 2, 3, 0, 0, 0, 1, 0.25, 0, 0.5], { sec: 7, nanosec: 5 });

const changed = (keys) => Buffer.from(JSON.stringify({ ...JSON.parse(SOUND), ...keys }));

const messages = fc
  .record({
    robot: fc.stringMatching(/^[\w ]{1,9}$/),
    micros: fc.integer({ min: 0, max: 3_000_000 }),
    numbers: fc.array(fc.double({ min: -1e6, max: 1e6, noNaN: true }), {
      minLength: 10,
      maxLength: 10,
    }),
    stamp: fc.option(fc.record({ sec: fc.nat(), nanosec: fc.nat(999_999_999) }), {
      nil: undefined,
    }),
    isSpaced: fc.boolean(),
  })
  .map(({ robot, micros, numbers, stamp, isSpaced }) => {
    const time = TIME + BigInt(micros) * 1000n;
    const text = readingJson(robot, time, numbers, stamp);
    return { time, text: isSpaced ? text.replace(/":|,/g, "$& ") : text };
  });

test("a scanned reading is the one that JSON.parse gives", () => {
  const parser = new ReadingParser();
  fc.assert(
    fc.property(messages, ({ time, text }) => {
      const reading = parser.read(Buffer.from(text));
      expect([new ReadingScan().scan(Buffer.from(text)), parser.time.ns]).toEqual([true, time]);
      expect(reading.timeMs).toBeCloseTo(Number(time / 1000n) / 1000, 2);
      expect({ ...reading, data: reading.data }).toEqual(
        fleetReading(JSON.parse(text), reading.timeMs),
      );
    }),
  );
});

test("whatever the scan accepts of a damaged message is JSON with those numbers", () => {
  const scan = new ReadingScan();
  for (const at of range(SOUND.length + 1)) {
    for (const text of ["", "0", "-", ".", "e", " ", '"', "\\", "}", "\n", "1234567890123456"]) {
      for (const removed of [0, 1]) {
        const damaged = SOUND.slice(0, at) + text + SOUND.slice(at + removed);
        if (!scan.scan(Buffer.from(damaged))) continue;
        const parsed = JSON.parse(damaged);
        const valueAt = (path) => path.split(".").reduce((value, key) => value[key], parsed);
        expect([...scan.numbers]).toEqual(SCANNED_PATHS.map(valueAt));
      }
    }
  }
});

test.each([
  "2024-05-17T09:30:00.250001Z",
  "2024-05-17 11:30:00.250001+02:00",
  "2024-05-17T04:00:00,250001000999-0530",
  "2024-05-17t10:30:00.250001+01",
])("the timestamp %s is understood", (timestamp) => {
  const parser = new ReadingParser();
  for (const bytes of [Buffer.from(SOUND), changed({ timestamp }), changed({ timestamp })]) {
    parser.read(bytes);
    expect(parser.time.ns).toBe(TIME);
  }
});

test.each([
  [{ robot_id: "" }, '"robot_id" is not text'],
  [{ robot_id: 7 }, '"robot_id" is not text'],
  [{ robot_id: "a".repeat(256) }, '"robot_id" has over 255'],
  [{ robot_id: "a\0" }, "a NUL"],
  [{ timestamp: 1_700_000_000.5 }, '"timestamp" is not ISO 8601 text'],
  [{ timestamp: "2024-05-17T09:30:00.25" }, "not a time like"],
  [{ timestamp: "2024-02-30T09:30:00.25+00:00" }, "not a time like"],
  [{ timestamp: "1969-12-31T23:59:59Z" }, "1970 to 2261"],
  [{ position: {} }, '"position.x" is missing'],
  [{ position: [1, 2] }, '"position" is not an object'],
  [{ position: { x: 1, y: "2" } }, '"position.y" is not a finite number'],
  [{ linear_velocity: undefined }, '"linear_velocity" is missing'],
  [{ angular_velocity_z: null }, '"angular_velocity_z" is not a finite number'],
  [{ orientation: { w: "1" } }, '"orientation.w" is not a finite number'],
  [{ stamp: { sec: 1 } }, '"stamp.nanosec" is missing'],
  [{ extra: JSON.parse(`${"[".repeat(70)}${"]".repeat(70)}`) }, "nested more than 64"],
])("%j is malformed", (keys, reason) => {
  expect(() => new ReadingParser().read(changed(keys))).toThrow(reason);
});

test("a reading is refused, and not written, where odometry is not finite", () => {
  expect(() => readingJson("tb1", TIME, [Number.NaN])).toThrow(
    '"pose.pose.position.x" is not a finite',
  );
});

test("a key goes to the partition where kafkajs puts it", () => {
  const theirs = kafkajs.Partitioners.DefaultPartitioner();
  const partitionMetadata = range(7).map((partitionId) => ({ partitionId, leader: 0 }));
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (key) => {
      expect(partitionOf(key, 7)).toBe(theirs({ topic: "t", partitionMetadata, message: { key } }));
    }),
  );
});
