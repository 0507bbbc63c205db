import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/basics.js";
import { jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { cliIn, newHost, pathOf, startEngine, startIn } from "./dds-rig.js";

async function startRouterIn(host) {
  const router = startIn(host, process.env.DC_TEST_PYTHON, [
    pathOf("../../scripts/zenoh-router.py"),
    "7447",
  ]);
  await until(() => expect(router.output.stdout).toContain("router ready"));
}

test.each(["dds", "tcp/127.0.0.1:7447", "local"])(
  "the transport at %s keeps the contract",
  async (endpoint) => {
    const host = await newHost();
    if (endpoint !== "dds") await startRouterIn(host);
    const args = ["--import", "tsx", pathOf("transport-contract.ts"), endpoint];
    const { code, stdout, stderr } = await startIn(host, process.execPath, args).ended;
    expect([code, stderr]).toEqual([0, ""]);
    expect(jsonLines(stdout).filter(({ failure }) => failure)).toEqual([]);
    expect(jsonLines(stdout)).toHaveLength(6);
  },
);

test("with no endpoint, a router that comes later is joined, and what both transports have is stored once", async () => {
  const host = await newHost();
  const engine = await startEngine(host);
  await startRouterIn(host);
  const path = await writeMcap(join(scratch(), "run.mcap"), textMessages(20));
  const onZenoh = await writeMcap(
    join(scratch(), "zenoh.mcap"),
    textMessages(1, { topics: ["/zenoh"] }),
  );
  await until(async () => {
    await cliIn(host, ["play", onZenoh, "--endpoint", "tcp/127.0.0.1:7447"]);
    expect(engine.rows("/zenoh")).not.toEqual([]);
  });
  await cliIn(host, ["play", path]);
  await until(async () =>
    expect((await engine.status()).sources.robot.causes.filtered).toEqual({ duplicate: 20 }),
  );
  await until(() => expect(new Set(engine.rows("/a").map(({ data }) => data.data)).size).toBe(20));
  expect(engine.rows("/a")).toHaveLength(20);
});
