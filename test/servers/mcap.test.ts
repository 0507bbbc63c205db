import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";
import { ODD_RECORDS, rosRecord, writeRecords } from "../support/recordings.js";
import { readInPython } from "./mcap-rig.js";

test("Python's mcap and rosbags decode every form of Record, with its QoS", async () => {
  const records = [...ODD_RECORDS, rosRecord("/scan", 10, { "ros2.qos": "best_effort" })];
  const path = await writeRecords(join(scratch(), "a.mcap"), records);
  const { indexed, streamed, rosbags } = await readInPython(path, "indexed", "streamed", "rosbags");
  expect(streamed).toEqual(indexed);
  expect(indexed.map(({ encoding }) => encoding)).toEqual(records.map(() => "cdr"));
  expect(rosbags.map(({ text, bytes }) => text ?? bytes)).toEqual([
    '{"n":18446744073709551615}',
    '{"ü": 1}',
    ...records.slice(2, 6).map(({ payload }) => [...payload]),
    "9",
    "10",
  ]);
  expect(rosbags.slice(-2)).toMatchObject([
    { reliability: "RELIABLE", durability: "VOLATILE" },
    { reliability: "BEST_EFFORT", durability: "VOLATILE" },
  ]);
});
