import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range, until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { started } from "../support/rig.js";
import { nanosAt, odometry, SQLITE, serving } from "./support.js";

test("run --listen shows the Shipper's and the Uploader's processes, and inspect opens the trace", async () => {
  const dir = scratch();
  const [config, file, upload] = ["robot.yaml", "saved.json", "map.pgm"].map((name) =>
    join(dir, name),
  );
  const bucket = {
    ...{ bucket: "maps", endpoint: `http://127.0.0.1:${await freePort()}`, region: "us-east-1" },
    ...{ access_key_id: "SECRET-id", secret_access_key: "SECRET-key", roots: [dir] },
  };
  const record = { local_paths: { map: upload } };
  writeFileSync(upload, "P5");
  writeFileSync(
    config,
    JSON.stringify({
      shipper: { data_dir: "data", mode: "child" },
      shutdown_timeout: "500ms",
      uploader: { quiet_period: 0 },
      measurements: [{ id: "map", kind: "dummy", config: { record: JSON.stringify(record) } }],
      destinations: [
        SQLITE,
        { id: "maps", kind: "s3", receives: "files", inputs: ["/**"], config: bucket },
      ],
    }),
  );
  const run = await serving(["run", config]);
  const actorsOf = async (name) =>
    (await run.get("/api/trace")).actors.filter(({ path }) => path[0] === name);
  await until(async () => {
    expect(await actorsOf("shipper")).toContainEqual(
      expect.objectContaining({ value: "connected" }),
    );
    expect(await actorsOf("uploader")).toContainEqual(
      expect.objectContaining({ value: "backoff" }),
    );
    const { uploads, backpressure } = await run.get("/api/pipeline");
    expect(uploads.counts.queued).toBeGreaterThan(0);
    expect(backpressure.map(({ node }) => node)).toEqual(["destination:maps"]);
  });

  const [{ id }] = await actorsOf("shipper");
  process.kill(Number.parseInt(id, 10), "SIGKILL");
  await until(async () => {
    const connections = (await actorsOf("shipper")).filter(({ chart }) => chart === "connection");
    expect(connections.map(({ status }) => status)).toEqual(["stopped", "active"]);
  });
  const { text, json } = await run.ask("/api/trace");
  expect(text).not.toContain("SECRET");
  writeFileSync(file, text);
  run.child.kill("SIGINT");
  expect((await run.ended).code).toBe(0);
  expect(readdirSync(join(dir, "data")).filter((name) => name.startsWith("inspect-"))).toEqual([]);

  const folder = await serving(["console", "--config", config]);
  expect((await folder.get("/api/pipeline")).nodes).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ id: "measurement:map", kind: "dummy", health: "idle" }),
      expect.objectContaining({ id: "shipper:shipper", state: "stopped", error: null }),
    ]),
  );

  const opened = await serving(["inspect", file]);
  const seen = await opened.events("streams=inspector,fleet");
  await until(() =>
    expect(seen.of("inspector")).toMatchObject([{ reset: true, timeline: json.timeline }]),
  );
  expect(seen.of("about")).toMatchObject([{ mode: "trace", title: "saved.json" }]);
  expect((await opened.ask("/")).text).toMatch(/^<!doctype html>/i);
  opened.child.kill("SIGINT");
  expect((await opened.ended).code).toBe(0);
});

test("console shows a folder's engine while it runs, and the folder afterwards", async () => {
  const dir = scratch();
  const keys = { shipper: { data_dir: dir }, fleet: {}, destinations: [SQLITE] };
  const engine = await started(keys);
  const startMs = 1_700_000_000_000;
  const reading = (s) => odometry(Math.min(s, 3) * 0.5, 0, { speed: s < 3 ? 0.5 : 0 });
  await Promise.all(
    range(400).map((n) =>
      engine.emit("/tb1/odom", reading(n / 10), { time: nanosAt(startMs + n * 100) }),
    ),
  );
  const { get, post, ask, events } = await serving(["console", "--data-dir", dir]);
  const live = await events("streams=tail&topic=/a");
  await until(() => expect(live.of("about")).toMatchObject([{ mode: "live" }]));
  await engine.emit("/a", { n: 7 });
  await until(() => expect(live.of("tail").at(-1).records).toMatchObject([{ data: '{"n":7}' }]));
  expect((await get("/api/trace")).actors.map(({ chart }) => chart)).toContain("readiness");
  expect((await post("/api/dead-letters/retry", {})).json).toEqual({ requeued: 0, left: {} });
  expect((await ask("/ready")).status).toBe(200);
  await until(async () => expect((await get("/api/alerts")).alerts).not.toEqual([]));

  await engine.stop();
  await until(() => expect(live.ended).toBe(true));
  expect(await get("/api/about")).toMatchObject({ mode: "folder", title: dir });
  expect((await ask("/ready")).json).toEqual({ ready: false, cause: "no engine is running" });
  const { robots } = await get("/api/fleet");
  expect(robots).toMatchObject([{ id: "tb1", pose: { x: 1.5 } }]);
  expect([robots[0].trail[0], robots[0].trail.at(-1)]).toEqual([
    [0, 0],
    [1.5, 0],
  ]);
  expect((await get("/api/topics")).topics.map(({ topic }) => topic)).toEqual([
    "/a",
    "/dc/alerts",
    "/tb1/odom",
  ]);
  expect((await get("/api/pipeline")).ledger).toMatchObject({
    running: false,
    sources: { emit: { accepted: 401 } },
  });
  const alert = (await get("/api/alerts")).alerts.find(
    ({ alert_type }) => alert_type === "stuck_robot",
  );
  expect((await get(`/api/alerts/${alert.id}`)).series[0].values).toHaveLength(400);
  expect((await post(`/api/alerts/${alert.id}/ack`)).json.status).toBe("acknowledged");

  const waiting = await events("streams=pipeline");
  await started(keys);
  await until(() => expect(waiting.ended).toBe(true));
  expect((await get("/api/about")).mode).toBe("live");
});

test("the commands refuse what they cannot open", async () => {
  const dir = scratch();
  const [folder, trace, open] = await Promise.all([
    cli(["console", "--data-dir", dir, "--listen", "0"]),
    cli(["inspect", join(dir, "none.json")]),
    cli(["console", "--data-dir", dir, "--listen", "0.0.0.0:0"], { env: { DC_CONSOLE_TOKEN: "" } }),
  ]);
  expect(folder).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not a data folder"),
  });
  expect(trace).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("none.json: there is no such"),
  });
  expect(open).toMatchObject({ code: 2, stderr: expect.stringContaining("needs a token") });
});

async function statusAt(url, token) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return (await fetch(new URL("/api/alerts", url), { headers })).status;
}

function configWith(dir, section) {
  const file = join(dir, "robot.yaml");
  const keys = { shipper: { data_dir: "data" }, console: section, destinations: [SQLITE] };
  writeFileSync(file, JSON.stringify({ ...keys, measurements: [{ id: "up", kind: "uptime" }] }));
  return file;
}

async function urlOfConsole(args, options) {
  const { output } = startCli(["console", "--json", ...args], options);
  return until(() => JSON.parse(output.stdout).url);
}

test("console asks for the token of its configuration, or else of the running engine", async () => {
  const dir = scratch();
  const data = join(dir, "data");
  const section = { listen: `127.0.0.1:${await freePort()}`, token: "right" };
  const file = configWith(dir, section);
  const engine = await started({
    shipper: { data_dir: data },
    console: section,
    destinations: [SQLITE],
  });
  const statuses = (url) =>
    Promise.all([undefined, "wrong", "right"].map((token) => statusAt(url, token)));
  const beside = await urlOfConsole(["--config", file]);
  expect(await statuses(beside)).toEqual([401, 401, 200]);
  expect(await statuses(await urlOfConsole(["--data-dir", data, "--listen", "0"]))).toEqual([
    401, 401, 200,
  ]);

  await engine.stop();
  expect(await statuses(beside)).toEqual([401, 401, 200]);
  const alone = await urlOfConsole(["--config", file]);
  expect(alone).toBe(`http://${section.listen}/`);
  expect(await statuses(alone)).toEqual([401, 401, 200]);

  configWith(dir, { ...section, token: `\${DC_TEST_UNSET}` });
  const args = ["--config", file, "--listen", "0"];
  expect(await cli(["console", ...args])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("DC_TEST_UNSET is not set"),
  });
  const env = { DC_CONSOLE_TOKEN: "right" };
  expect(await statuses(await urlOfConsole(args, { env }))).toEqual([401, 401, 200]);
});

test("DC_CONSOLE_TOKEN guards a console that only the configuration asks for", async () => {
  const listen = `127.0.0.1:${await freePort()}`;
  startCli(["run", configWith(scratch(), { listen })], { env: { DC_CONSOLE_TOKEN: "right" } });
  await until(async () => expect(await statusAt(`http://${listen}`, "right")).toBe(200));
  expect(await statusAt(`http://${listen}`)).toBe(401);
});
