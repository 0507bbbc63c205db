/** The history, whose quota the camera turns over every minute. */
import { join } from "node:path";
import { expect } from "vitest";
import { readMcap } from "../blackbox/support.js";
import { digest } from "./traffic.js";

const MAX_BYTES = 6 * 2 ** 20;

/** The numbers in a topic's `std_msgs/String` messages. The text follows the CDR header and its length. */
export const numbersIn = (messages, topic) =>
  messages
    .filter((message) => message.topic === topic)
    .map(({ payload }) => Number.parseInt(payload.toString("latin1", 8), 10));

export const storedOn = (records, topic) =>
  records
    .filter((record) => record.topic === topic)
    .map(({ time, data }) => ({ time, number: +data.data }));

export function repeatsIn(messages) {
  const distinct = new Set(
    messages.map(({ topic, time, payload }) => `${topic} ${time} ${digest(payload)}`),
  );
  return messages.length - distinct.size;
}

async function exportAll({ dir, robot }) {
  const path = join(dir, "history.mcap");
  // The engine has restarted within the range, which the exit status 3 reports.
  await robot.command("export", path).catch((error) => expect(error.code, error.stderr).toBe(3));
  return readMcap(path);
}

export function historyPart({ config }) {
  config.history = { max_size: MAX_BYTES };
  async function audit({ world, status, records }) {
    const { records: kept, bytes, removed } = JSON.parse(await world.robot.command("history"));
    const messages = await exportAll(world);
    const accepted = Object.values(status.sources).reduce((sum, one) => sum + one.accepted, 0);
    const gone = Object.values(removed).reduce((sum, count) => sum + count, 0);
    for (const { topic, publishedAtFullDisk = 0 } of world.publishers) {
      const exported = new Set(numbersIn(messages, topic));
      const stored = new Set(storedOn(records, topic).map(({ number }) => number));
      // The quota takes from the camera, but a full disk takes from every topic.
      const owed = [...stored].filter((number) => number > publishedAtFullDisk);
      const lacking = owed.filter((number) => !exported.has(number));
      const foreign = [...exported].filter((number) => !stored.has(number));
      expect.soft(owed.length, `the history is owed ${topic}`).toBeGreaterThan(0);
      expect.soft({ lacking, foreign }, topic).toEqual({ lacking: [], foreign: [] });
    }
    const counts = {
      ...{ accepted, kept, removed, bytes, exported: messages.length },
      ...{ unaccounted: accepted - kept - gone, twice: repeatsIn(messages) },
    };
    expect.soft(counts, "the history").toMatchObject({ unaccounted: 0, twice: 0 });
    // An export also has the Records that the log still holds for a Destination.
    expect.soft(counts.exported, "exported").toBeGreaterThanOrEqual(kept);
    expect.soft(bytes, "the history's size").toBeLessThanOrEqual(MAX_BYTES);
    expect.soft(gone, "the history has turned over").toBeGreaterThan(0);
    return { history: counts };
  }
  return { audit };
}
