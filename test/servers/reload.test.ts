import { join } from "node:path";
import { expect, test } from "vitest";
import { range, until } from "../support/basics.js";
import { startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { configFor, ledger, memoryStore, started } from "../support/rig.js";
import { newDomain, shared } from "./zenoh-rig.js";

test("a ROS topic at 500 Hz loses nothing while the other parts are reloaded again and again", async () => {
  const path = await writeMcap(
    join(scratch(), "run.mcap"),
    textMessages(1500, { step: 2_000_000n }),
  );
  const [store, ros] = [memoryStore(), { endpoint: shared.tcp, domain: newDomain() }];
  const sources = [{ id: "robot", kind: "ros2_live", config: { topics: [{ name: "/a" }] } }];
  const config = configFor(scratch(), [store], { ros, sources });
  const engine = await started(config);
  await until(async () => expect((await ledger(engine)).robot.connection).toBe("connected"));
  const { child } = startCli([
    "play",
    path,
    "--endpoint",
    ros.endpoint,
    "--domain",
    String(ros.domain),
  ]);
  await until(async () => expect((await ledger(engine)).robot.received).toBeGreaterThan(0));
  let reloads = 0;
  while (child.exitCode === null) {
    const n = ++reloads;
    const changes = await engine.reload({
      ...config,
      destinations: [{ ...config.destinations[0], exclude: [`/x${n}`] }],
      captures: [{ id: "box", config: { topics: ["/a"], before: n } }],
    });
    // The first capture brings the Source of its own inputs.
    const added = n === 1 ? ["ros_graph"] : [];
    expect(changes.map(({ part, id = part }) => id)).toEqual(["captures", ...added, "memory"]);
  }
  await until(() => expect(store.records.at(-1)?.data.data).toBe("message 1499"));
  const numbers = store.records.map(({ data }) => Number(data.data.split(" ")[1]));
  expect(numbers).toEqual(range(1500 - numbers[0], numbers[0]));
  expect((await ledger(engine)).robot).toMatchObject({ gaps: 0, overflow: 0 });
  expect(reloads).toBeGreaterThan(1);
});
