import { execFile } from "node:child_process";
import { promisify } from "node:util";
import pg from "pg";
import { expect, it, onTestFinished } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { opening, recovery } from "../fleet-store/contract.js";
import { compose, dashboard, repoText } from "../fleet-store/stack-files.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { setting } from "./delivery-rig.js";
import { database } from "./postgres-rig.js";
import * as questdb from "./questdb-rig.js";

const ODD_ID = "o'brien";

/** What Grafana and its PostgreSQL datasource put in place of their macros and variables. */
function expanded(sql, { fromMs, toMs, robots }) {
  // Go's RFC3339Nano has no trailing zeros.
  const time = (ms) => `'${new Date(ms).toISOString().replace(/\.?0*Z$/, "Z")}'`;
  const text = sql
    .replace(/\$__timeFilter\((\w+)\)/g, `$1 BETWEEN ${time(fromMs)} AND ${time(toMs)}`)
    .replace(/\$\{__interval_ms}/g, "2000")
    .replace(/\$\{robot:sqlstring}/g, robots.map((id) => `'${id.replaceAll("'", "''")}'`).join());
  expect(text).not.toContain("$");
  return text;
}

async function connect(connectionString) {
  const client = await new pg.Client({ connectionString }).connect();
  onTestFinished(() => client.end());
  return client;
}

/** As Grafana's role, which has a name of its own here. */
async function filledPostgres() {
  const db = await database();
  const store = await openFleetStore({
    dataDir: scratch(),
    postgres: { url: db.url, timeout: 30_000 },
  });
  onTestFinished(() => store.close());
  await store.heartbeat([{ robot: "tb1", time: BigInt(Date.now() + 600_000) * 1_000_000n }]);
  await store.apply([opening("tb1", 1), recovery("tb1", 2), opening("tb2", 3), opening(ODD_ID, 4)]);
  await store.acknowledge(3, 0n);
  const role = `${db.name}_reader`;
  await db.sql(
    repoText("docker/postgres/grafana-role.sql").replace("ROLE grafana", `ROLE ${role}`),
  );
  onTestFinished(() => db.sql(`DROP ROLE ${role}`));
  return connect(db.urlWith({ username: role }));
}

async function filledQuestdb(fromMs) {
  const [odom, alerts] = [questdb.scratchTable(), questdb.scratchTable()];
  const reading = (robot, second) =>
    `${odom},robot_id=${robot} pos_x=${second},pos_y=2,pos_z=0,vel_x=0.3,vel_y=0.4,ang_vel_z=0 ${fromMs + second * 1000}`;
  const lines = [
    ...range(8, -2).flatMap((second) => ["tb1", "tb2", ODD_ID].map((id) => reading(id, second))),
    `${alerts},robot_id=${ODD_ID},alert_type=stuck_robot,event=stuck pos_x=1,pos_y=2,severity="high" ${fromMs + 1000}`,
  ];
  await fetch(`${questdb.url}/write?precision=ms`, {
    method: "POST",
    body: `${lines.join("\n")}\n`,
  });
  const count = (table) => questdb.column(`SELECT count() FROM ${table}`);
  await until(async () => expect([await count(odom), await count(alerts)]).toEqual([[24], [1]]));
  const client = await connect(setting("DC_TEST_QUESTDB_PG_URL"));
  return {
    query: (sql) => client.query(sql.replace("robot_odom", odom).replace("robot_alerts", alerts)),
  };
}

it("answers every query of the Fleet Overview, over the protocol that Grafana uses", async () => {
  const fromMs = Date.UTC(2025, 0, 1, 12);
  const clients = {
    "fleet-postgres": await filledPostgres(),
    "fleet-questdb": await filledQuestdb(fromMs),
  };
  const [variable] = dashboard.templating.list;
  const choices = (await clients[variable.datasource.uid].query(variable.query)).rows;
  expect(choices.map(({ robot_id }) => robot_id)).toEqual([ODD_ID, "tb1", "tb2"]);
  const view = { fromMs, toMs: fromMs + 5120, robots: [ODD_ID, "tb1"] };
  const answers = {};
  for (const { title, datasource, targets } of dashboard.panels) {
    const [{ rawSql, format }, ...others] = targets;
    const { rows } = await clients[datasource.uid].query(expanded(rawSql, view));
    expect(others).toEqual([]);
    if (format === "time_series") {
      const times = rows.map(({ time }) => time.getTime());
      expect(times).toEqual(times.toSorted());
    }
    answers[title] = rows;
  }
  const latest = (robot_id) => ({ robot_id, pos_x: 5, speed: 0.5 });
  const expected = {
    "Robots online": [{ online: "1" }],
    "Robots offline": [{ offline: "2" }],
    "Open Alerts": [{ open: "1" }],
    "Acknowledged Alerts": [{ acknowledged: "1" }],
    "Unresolved Alerts": [{ robot_id: ODD_ID, status: "acknowledged" }, { robot_id: "tb2" }],
    Robots: [{ state: "offline", last_seen: null }, {}, { robot_id: "tb1", state: "online" }],
    "Latest positions": [ODD_ID, "tb1", "tb2"].map(latest),
    Speed: range(6).map(() => ({ metric: expect.stringMatching(/tb1|brien/), speed: 0.5 })),
    "Readings a second": range(3).map(() => ({ readings: 3 })),
    "Alert events": [{ robot_id: ODD_ID, event: "stuck", severity: "high" }],
  };
  expect(answers).toMatchObject(expected);
  expect(Object.keys(answers)).toEqual(Object.keys(expected));
  await expect(clients["fleet-postgres"].query("DELETE FROM alerts")).rejects.toThrow(/permission/);
});

it("has a healthcheck that a running QuestDB passes", async () => {
  const [, shell, flag, script] = compose.services.questdb.healthcheck.test;
  const here = script.replaceAll("$$", () => "$").replace("/9000", `/${questdb.port}`);
  const check = (text) => promisify(execFile)(shell, [flag, text]);
  await check(here);
  await expect(check(here.replace("select+1", "nonsense"))).rejects.toMatchObject({ code: 1 });
});
