import { readFileSync } from "node:fs";
import { parse } from "@foxglove/rosmsg";
import { MessageReader } from "@foxglove/rosmsg2-serialization";
import lz4 from "@foxglove/wasm-lz4";
import zstd from "@foxglove/wasm-zstd";
import { McapStreamReader } from "@mcap/core";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { stringifyJson } from "../../src/formats/json/json.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { codecFor } from "../../src/formats/payload.js";
import { available, DRIVE_DB3, RECORDINGS, recordingPath } from "../support/sample-recordings.js";

/** The payloads of each schema. */
async function readMcap(path) {
  await Promise.all([lz4.isLoaded, zstd.isLoaded]);
  const reader = new McapStreamReader({
    decompressHandlers: {
      lz4: (bytes, size) => lz4(bytes, Number(size)),
      zstd: (bytes, size) => zstd.decompress(bytes, Number(size)),
    },
  });
  reader.append(readFileSync(path));
  const types = new Map();
  const channels = new Map();
  for (let record = reader.nextRecord(); record; record = reader.nextRecord()) {
    if (record.type === "Schema" && !types.has(record.id)) {
      const text = Buffer.from(record.data).toString();
      types.set(record.id, { name: record.name, encoding: record.encoding, text, payloads: [] });
    }
    if (record.type === "Channel") channels.set(record.id, types.get(record.schemaId));
    if (record.type === "Message") channels.get(record.channelId).payloads.push(record.data);
  }
  return [...types.values()];
}

/** Foxglove takes only lower-case field names, so both readers get those. */
function lowerCased(text) {
  return text.replace(/^(\s*[\w/[\]<=]+[ \t]+)(\w+)(?=[ \t]*(#|\r?$))/gm, (_, type, name) => {
    return type + name.toLowerCase();
  });
}

function expectAsFoxglove({ name, text, payloads }) {
  const schema = { name, encoding: "ros2msg", text: lowerCased(text) };
  const codec = codecFor({ encoding: "cdr", schema });
  const reader = new MessageReader(parse(schema.text, { ros2: true }));
  const differing = payloads.filter((bytes, index) => {
    const json = codec.json(bytes);
    // Every message goes through the hot path; a sample keeps the slow comparison short.
    if (index % 8 !== 0) return false;
    return [reader.readMessage(bytes), codec.decode(bytes)].some((v) => stringifyJson(v) !== json);
  });
  expect(differing.length, name).toBe(0);
}

describe("a robot's recordings", () => {
  test.each(RECORDINGS.filter((file) => file.endsWith(".mcap")))("%s", async (file) => {
    const types = await readMcap(await recordingPath(file));
    expect(types.length).toBeGreaterThan(1);
    for (const schema of types) {
      const open = () => codecFor({ encoding: "cdr", schema });
      if (schema.name.endsWith("_Event")) expect(open).toThrow(/"---", belongs to a service/);
      else {
        expect(open).not.toThrow();
        expectAsFoxglove(schema);
      }
    }
  });

  test.each(
    available([
      [DRIVE_DB3, 8],
      ["turtlebot3-roomba-sim.db3", 11],
    ]),
  )(
    "%s, a Humble bag without definitions, decodes with the bundled ones",
    async (name, topicCount) => {
      const db = new Database(readFileSync(await recordingPath(name)));
      const payloadsOf = db.prepare("SELECT data FROM messages WHERE topic_id = ?").pluck();
      const topics = db.prepare("SELECT id, type FROM topics").all();
      const standard = topics.filter(({ type }) => !/^(gazebo|rosbag2)_/.test(type));
      expect(standard).toHaveLength(topicCount);
      for (const { id, type } of standard) {
        const schema = openDefinitions([]).schemaFor(type, "humble");
        expectAsFoxglove({ ...schema, payloads: payloadsOf.all(id) });
      }
      db.close();
    },
  );
});
