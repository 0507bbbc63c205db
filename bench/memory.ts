/** The peak memory of `replay` on a 1 GB recording, beside that on a 100 MB one. */
import { open } from "node:fs/promises";
import { join } from "node:path";
import { McapWriter } from "@mcap/core";
import { interleave, report, side } from "./measure.js";
import { CLI, inScratch, timed } from "./processes.js";
import { withStore } from "./replay-rows.js";

const ROUNDS = 2;
const MESSAGE_BYTES = 4000;

async function writeRecording(path: string, messages: number): Promise<void> {
  const file = await open(path, "w");
  let position = 0n;
  const write = async (bytes: Uint8Array): Promise<void> => {
    await file.appendFile(bytes);
    position += BigInt(bytes.length);
  };
  const writer = new McapWriter({ writable: { write, position: () => position } });
  await writer.start({ profile: "ros2", library: "bench" });
  const definition = {
    name: "bench/msg/Scan",
    encoding: "ros2msg",
    data: Buffer.from("uint8[] cells"),
  };
  const schemaId = await writer.registerSchema(definition);
  const channel = { topic: "/scan", schemaId, messageEncoding: "cdr", metadata: new Map() };
  const channelId = await writer.registerChannel(channel);
  const data = Buffer.alloc(MESSAGE_BYTES, 7);
  data.writeUInt32BE(0x0001_0000, 0);
  data.writeUInt32LE(MESSAGE_BYTES - 8, 4);
  for (let sequence = 0; sequence < messages; sequence++) {
    const time = BigInt(sequence) * 1_000_000n;
    await writer.addMessage({ channelId, sequence, logTime: time, publishTime: time, data });
  }
  await writer.end();
  await file.close();
}

function peakFor(path: string, messages: number): Promise<number> {
  return inScratch(async (dir) => {
    const args = [CLI, "replay", path, "--data-dir", dir];
    const { peakMebibytes } = await timed(process.execPath, args);
    const data = JSON.stringify({ cells: Buffer.alloc(MESSAGE_BYTES - 8, 7).toString("base64") });
    const right = withStore(join(dir, "dc.sqlite"), (store) =>
      store.prepare("SELECT count(*) FROM records WHERE data = ?").pluck().get(data),
    );
    if (right !== messages) throw new Error(`${right} of ${messages} rows are right`);
    return peakMebibytes;
  });
}

export function run(): Promise<void> {
  return inScratch(async (dir) => {
    const tasks = [];
    for (const bytes of [1e9, 1e8]) {
      const [path, messages] = [join(dir, `${bytes}.mcap`), bytes / MESSAGE_BYTES];
      await writeRecording(path, messages);
      tasks.push(() => peakFor(path, messages));
    }
    const [large = [], small = []] = await interleave(tasks, ROUNDS);
    report({
      job: "The peak memory of replay, on ten times the data",
      unit: "MiB",
      ours: side("1 GB", large),
      peer: side("100 MB", small),
      ratio: "ours/peer",
    });
  });
}
