import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { at, opening } from "../fleet-store/contract.js";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { database, serverUrl } from "./postgres-rig.js";
import * as questdb from "./questdb-rig.js";

/** A fleet with one open Alert, in the schema of a role of its own. */
async function fleet() {
  const [db, dataDir] = [await database(), scratch()];
  await db.sql(`GRANT CREATE ON SCHEMA ${db.name} TO ${db.name}`);
  const [host, port] = [serverUrl.hostname, Number(serverUrl.port)];
  const keys = { host, port, user: db.name, database: "postgres" };
  const store = await openFleetStore({ dataDir, postgres: { ...keys, timeout: 30_000 } });
  onTestFinished(() => store.close());
  await store.heartbeat([{ robot: "tb2", time: at(0), position: { x: 1, y: 1 }, speed: 0 }]);
  await store.apply([opening("tb2", 1)]);
  const file = (name, value) => {
    writeFileSync(join(dataDir, name), JSON.stringify(value));
    return join(dataDir, name);
  };
  return { db, dataDir, keys, store, file };
}

it("finds PostgreSQL by a fleet file, a pipeline, the variables or the data folder", async () => {
  const { dataDir, keys, store, file } = await fleet();
  const env = Object.fromEntries(
    Object.entries(keys).map(([key, value]) => [`PG_${key.toUpperCase()}`, String(value)]),
  );
  const fleetFile = file("fleet.yaml", { robots: [], postgres: keys });
  const stale = file("stale.yaml", { robots: [], postgres: { ...keys, user: "nobody" } });
  const pipeline = file("pipeline.yaml", { fleet: { store: { kind: "postgres", config: keys } } });
  const alerts = (args, options) =>
    cli(["alerts", "--json", ...args], { cwd: scratch(), ...options });
  const results = await Promise.all([
    alerts(["--config", fleetFile]),
    alerts(["--config", stale], { env: { PG_USER: keys.user } }),
    alerts(["--config", pipeline]),
    alerts([], { env }),
    alerts(["--data-dir", scratch()], { env }),
    alerts(["--data-dir", dataDir]),
  ]);
  const expected = { stderr: "", stdout: `${JSON.stringify(await store.alert(1))}\n` };
  expect(results).toMatchObject(results.map(() => expected));
  expect(await cli(["ack", "1", "--data-dir", dataDir])).toMatchObject({ code: 0 });
  expect(await cli(["ack", "1", "--config", fleetFile])).toMatchObject({ code: 1 });
  expect(await store.claimEvents()).toMatchObject([{}, { payload: { event: "acknowledged" } }]);
});

it("says what it needs when the data folder's login is refused", async () => {
  const { db, dataDir } = await fleet();
  await db.sql(`ALTER ROLE ${db.name} NOLOGIN`);
  const { code, stderr } = await cli(["robots", "--data-dir", dataDir]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/PostgreSQL at 127\.0\.0\.1.*\n.*set PG_PASSWORD, or give --config/);
});

it("monitors by the heartbeats, then by QuestDB's readings, and outlasts a lost connection", async () => {
  const { db, keys, file } = await fleet();
  const odom_table = questdb.scratchTable();
  const server = { host: "127.0.0.1", http_port: Number(questdb.port), odom_table };
  const fleetFile = file("fleet.yaml", { robots: [], postgres: keys, questdb: server });
  const { output } = startCli(["fleet", "monitor", fleetFile, "--json", "--interval", "100ms"]);
  const latest = () => jsonLines(output.stdout).at(-1);
  await until(() =>
    expect(latest()).toMatchObject({ pos_x: 1, online: false, alerts: [{ id: 1 }] }),
  );
  await until(() => expect(output.stderr).toContain("positions are those of the heartbeats"));
  await db.sql(
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${db.name}'`,
  );
  await until(() => expect(output.stderr).toContain("PostgreSQL at"));
  const body = `${odom_table},robot_id=tb2 pos_x=7,pos_y=8,vel_x=0.3,vel_y=0.4 ${Date.now() + 600_000}\n`;
  await fetch(`${questdb.url}/write?precision=ms`, { method: "POST", body });
  await until(() => expect(latest()).toMatchObject({ pos_x: 7, speed: 0.5, online: true }));
});
