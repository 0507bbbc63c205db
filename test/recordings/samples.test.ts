import { readFileSync } from "node:fs";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import {
  available,
  contentsOf,
  DRIVE_DB3,
  DRIVE_MCAP,
  RECORDINGS,
  recordingPath,
} from "../support/sample-recordings.js";
import { gist, idOf, replay, scratchFiles } from "./support.js";

describe("a robot's recordings", () => {
  test.each(RECORDINGS)("%s has its counts and times", async (name) => {
    const { records, counts, unreadable } = await replay(await recordingPath(name));
    const found = counts
      .filter(({ count }) => count > 0)
      .map(({ topic, type, count }) => {
        const times = records.filter(({ channel }) => channel.topic === topic).map((r) => r.time);
        expect(times).toHaveLength(count);
        return [
          topic,
          { type, count, first_log_time: `${times[0]}`, last_log_time: `${times.at(-1)}` },
        ];
      });
    expect(contentsOf(name).topics).toMatchObject(Object.fromEntries(found));
    expect(new Set(records.map(idOf)).size).toBe(contentsOf(name).message_count);
    expect(records.every(({ time }, at) => at === 0 || records[at - 1].time <= time)).toBe(true);
    expect(unreadable).toEqual([]);
  });

  test.each(available([DRIVE_DB3, "turtlebot3-roomba-sim.db3"]))(
    "%s gives the bytes that SQLite reads from it",
    async (name) => {
      const path = await recordingPath(name);
      const database = new Database(readFileSync(path));
      const rows = database
        .prepare(
          `SELECT name AS topic, timestamp AS time, data AS payload
         FROM messages JOIN topics ON topics.id = topic_id ORDER BY timestamp, messages.id`,
        )
        .safeIntegers()
        .all();
      database.close();
      expect((await replay(path)).records.map(gist)).toEqual(rows.map(gist));
    },
  );

  test.each(
    available([
      DRIVE_MCAP,
      DRIVE_DB3,
      "husky-parking-lot.mcap",
      "turtlebot3-teleop-sim.mcap",
      "jackal-sim.mcap",
      "turtlebot3-roomba-sim.db3",
    ]),
  )("the first third of %s gives a third of its messages", async (name) => {
    const path = await recordingPath(name);
    const bytes = readFileSync(path);
    const size = Math.floor(bytes.length / 3);
    const cut = await replay(scratchFiles().write(name, bytes.subarray(0, size)));
    const whole = await replay(path);
    const bySerial = new Map(whole.records.map((record) => [record.serial, gist(record)]));
    expect(cut.records.filter((record) => gist(record) !== bySerial.get(record.serial))).toEqual(
      [],
    );
    expect(cut.records.length / whole.records.length).toBeGreaterThan(0.28);
    expect(cut.unreadable).toEqual([expect.stringContaining(`cut short at offset ${size}`)]);
  });
});
