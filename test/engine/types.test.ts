import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";

const root = fileURLToPath(new URL("../..", import.meta.url));

const PROGRAM = `
import { createEngine, defineDestination, type EngineConfig, type Messages, readRecording, type sensor_msgs, z } from "dc-engine";

const inputs = ["/**"] as const;
const config = {
  shipper: { when_full: "block", lanes: [{ id: "camera", topics: ["/camera/**"] }] },
  sources: [
    { id: "robot", kind: "ros2_live", config: { topics: [{ name: "/**", exclude: ["/a"] }] } },
    { id: "bag", kind: "mcap", config: { paths: ["run.mcap"] } },
    { id: "ingest", kind: "forward" },
  ],
  datasets: [{ id: "imu", match: { topic: "/imu" }, fields: [{ id: 1000, name: "x", type: "f64" }] }],
  measurements: [{ id: "memory", kind: "memory", config: { polling_interval: "1s" } }],
  groups: [{ id: "both", config: { inputs: ["/a", "/b"] } }],
  rules: [{ id: "low", kind: "threshold", config: { field: "percentage", below: 0.2 } }],
  captures: [{ id: "incident", config: { topics: ["/odom"], alerts: ["low"] } }],
  fleet: { robots: [{ id: "tb1", rules: { low: { below: 0.1 } } }] },
  uploader: { retention: { max_size: "1GiB" } },
  console: { listen: 8420 },
  destinations: [
    { id: "a", kind: "sqlite", inputs },
    { id: "b", kind: "file", inputs, config: { path: "out.jsonl" } },
    { id: "c", kind: "console", inputs, config: { format: "flat" } },
    { id: "d", kind: "forward", inputs, config: { address: "127.0.0.1:24225" } },
    { id: "e", kind: "postgres", inputs, config: { url: "postgres://127.0.0.1/dc" } },
    { id: "f", kind: "questdb", inputs },
    { id: "g", kind: "http", inputs, config: { url: "http://127.0.0.1" } },
    { id: "h", kind: "s3", inputs, config: { bucket: "maps" } },
    { id: "j", kind: "s3", receives: "files", inputs, config: { bucket: "maps", delete_when_sent: true } },
    { id: "i", kind: "kafka", inputs, config: { brokers: ["127.0.0.1:9092"] } },
  ],
} as const;
await createEngine(config satisfies EngineConfig);

const engine = await createEngine({}, { inspect: (event) => console.log(event.type, event.snapshot) });
engine.records<sensor_msgs.Imu>("/imu").subscribe(({ data }) => data.linear_acceleration.x.toFixed());
// @ts-expect-error
engine.records<sensor_msgs.Imu>("/imu").subscribe(({ data }) => data.linear_velocity);
// @ts-expect-error
engine.records("/imu").subscribe(({ data }) => data.header);
for await (const { data } of readRecording<Messages["sensor_msgs/msg/Image"]>("run.mcap")) {
  data.data satisfies Uint8Array;
}

const own = defineDestination({
  kind: "own",
  config: z.strictObject({ tags: z.array(z.string()) }),
  create: () => ({ write() {} }),
});
await createEngine({ plugins: [own], destinations: [{ id: "a", kind: "own", inputs, config: { tags: inputs } }] });
// @ts-expect-error
await createEngine({ plugins: [own], destinations: [{ id: "a", kind: "own", inputs, config: { tags: [1] } }] });
// @ts-expect-error
await createEngine({ shipper: { max_sise: 1 } });
// @ts-expect-error
await createEngine({ destinations: [{ id: "a", kind: "sqlite", receives: "files", inputs }] });
// @ts-expect-error
await createEngine({ rules: [{ id: "a", kind: "stuck_robot", config: { aftr: 1 } }] });
// @ts-expect-error
await createEngine({ destinations: [{ id: "a", kind: "sqlit", inputs }] });
// @ts-expect-error
await createEngine({ destinations: [{ id: "a", kind: "file", inputs }] });
// @ts-expect-error
await createEngine({ sources: [{ id: "a", kind: "mcap", config: { paths: ["a"], pase: "max" } }] });
`;

test("the published types take a constant configuration with only what is required, and no wrong key", () => {
  const dir = scratch();
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(root, join(dir, "node_modules/dc-engine"));
  symlinkSync(join(root, "node_modules/@types"), join(dir, "node_modules/@types"));
  writeFileSync(join(dir, "program.mts"), PROGRAM);
  const flags =
    "--noEmit --strict --exactOptionalPropertyTypes --module nodenext --target es2022 --types node".split(
      " ",
    );
  const tsc = join(root, "node_modules/.bin/tsc");
  const result = spawnSync(tsc, [...flags, "program.mts"], { cwd: dir, encoding: "utf8" });
  expect(result).toMatchObject({ stdout: "", status: 0 });
});
