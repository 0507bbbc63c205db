import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { range } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { writeMcap } from "../support/recordings.js";

/** A recording in which each topic has so many messages of a robot that stands, 100 ms apart. */
export async function writeOdometry(path, topics, count) {
  const schema = await (await openDefinitions([])).schemaFor("nav_msgs/msg/Odometry");
  const encode = encoderFor(schema);
  const messages = range(count).flatMap((step) => {
    const payload = encode({
      header: { stamp: { sec: 7 + Math.floor(step / 10), nanosec: (step % 10) * 1e8 } },
      pose: { pose: { position: { x: 1.23456, y: -2 }, orientation: { w: 1 } } },
      twist: { twist: { linear: { x: 0.025 }, angular: { z: 0.05 } } },
    });
    const time = 1_700_000_000_000_000_000n + BigInt(step) * 100_000_000n;
    return topics.map((topic) => ({
      topic,
      time,
      payload,
      type: schema.name,
      definition: schema.text,
    }));
  });
  await writeMcap(path, messages);
}

/** A folder with that `fleet.yaml`. */
export function fleetFolder(text) {
  const cwd = scratch();
  writeFileSync(join(cwd, "fleet.yaml"), text);
  return { cwd, file: join(cwd, "fleet.yaml") };
}
