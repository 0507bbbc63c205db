import { expect, test } from "vitest";
import { at } from "../blackbox/support.js";
import { startHub, startRobot } from "../forward/link-rig.js";
import { until } from "../support/basics.js";
import { filesBucket } from "./files-rig.js";

test("a fetched file goes to a Files Destination", async () => {
  const bucket = await filesBucket();
  const files = {
    id: "s3",
    kind: "s3",
    receives: "files",
    inputs: ["/dc/fetches"],
    config: bucket.keys,
  };
  const hub = await startHub({ tokens: true }, { destinations: [files] });
  const options = { token: await hub.enroll("r1"), allow_fetch: ["/**"] };
  const robot = await startRobot(hub, options, { history: {} });
  await robot.engine.emit("/a", { n: 1 }, { time: at(1) });
  const { sha256 } = await hub.engine.fetch("r1", { start: at(1), end: at(1) });
  await until(async () => expect(Object.values(await bucket.contents())).toContain(sha256));
});
