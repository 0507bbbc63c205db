import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { at, fleetStoreContract, opening, recovery } from "../fleet-store/contract.js";
import { scratch } from "../support/files.js";
import { database } from "./postgres-rig.js";

/** As a deployment that came before dc-engine has them. */
const OLDER_TABLES = `
  CREATE TABLE robots (
    robot_id text PRIMARY KEY, model text NOT NULL DEFAULT 'turtlebot3_burger',
    first_seen timestamptz NOT NULL DEFAULT now(), last_seen timestamptz NOT NULL DEFAULT now());
  CREATE TABLE alerts (
    id bigserial PRIMARY KEY, robot_id text NOT NULL REFERENCES robots, alert_type text NOT NULL,
    severity text NOT NULL DEFAULT 'high', pos_x float8, pos_y float8,
    status text NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'acknowledged', 'resolved')),
    created_at timestamptz NOT NULL DEFAULT now(), acknowledged_at timestamptz, resolved_at timestamptz);
  CREATE INDEX alerts_robot_status_idx ON alerts (robot_id, status);
  CREATE INDEX alerts_created_idx ON alerts (created_at DESC);
  INSERT INTO robots (robot_id) VALUES ('tb1'), ('tb2');`;

async function place() {
  const db = await database();

  const open = async (url = db.url, dataDir = scratch()) => {
    const store = await openFleetStore({ dataDir, postgres: { url, timeout: 30_000 } });
    onTestFinished(() => store.close());
    return store;
  };
  return { ...db, open };
}

describe("the fleet store in PostgreSQL", () => {
  fleetStoreContract(place);

  it("adopts older tables, and resolves duplicates in favour of the acknowledged one", async () => {
    const { open, sql } = await place();
    await sql(`${OLDER_TABLES} INSERT INTO alerts (robot_id, alert_type, status, pos_x) VALUES
      ('tb2', 'stuck_robot', 'resolved', 1), ('tb2', 'stuck_robot', 'open', 2),
      ('tb2', 'stuck_robot', 'acknowledged', 3), ('tb1', 'stuck_robot', 'open', 4),
      ('tb1', 'stuck_robot', 'open', 5)`);
    const stores = await Promise.all([open(), open(), open()]);
    const [alerts] = await Promise.all(stores.map((store) => store.alerts()));
    expect(alerts.reverse().map(({ pos_x, status, message }) => [pos_x, status, message])).toEqual([
      [1, "resolved", null],
      [2, "resolved", "a duplicate of Alert 3"],
      [3, "acknowledged", null],
      [4, "open", null],
      [5, "resolved", "a duplicate of Alert 4"],
    ]);
    expect((await stores[0].claimEvents()).map(({ payload }) => payload.alert_id)).toEqual([2, 5]);
    const insert = (type) =>
      sql(`INSERT INTO alerts (robot_id, alert_type) VALUES ('tb1', '${type}')`);
    await insert("other");
    await expect(insert("stuck_robot")).rejects.toThrow(/unique/);
    await stores[0].heartbeat([{ robot: "tb1", time: at(1) }]);
    expect(await stores[0].robots()).toMatchObject([{ model: "turtlebot3_burger" }, {}]);
  });

  it("adds the CHECK to a table that has none", async () => {
    const { open, sql } = await place();
    await sql(`${OLDER_TABLES} ALTER TABLE alerts DROP CONSTRAINT alerts_status_check`);
    await (await open()).apply([opening("tb1", 1)]);
    await expect(sql("UPDATE alerts SET status = 'gone'")).rejects.toThrow(/check constraint/);
  });

  it("refuses a table of that name which is for something else, and changes nothing", async () => {
    const { open, sql, column, name } = await place();
    await sql("CREATE TABLE alerts (id text, note text)");
    await expect((await open()).alerts()).rejects.toThrow(
      /"alerts" in PostgreSQL .* not a fleet's/,
    );
    expect(await column(`SELECT tablename FROM pg_tables WHERE schemaname = '${name}'`)).toEqual([
      "alerts",
    ]);
  });

  it("gives an event to one engine, and to another once the claim has lapsed", async () => {
    const { open, sql } = await place();
    const [first, second] = [await open(), await open()];
    await first.apply(Array.from({ length: 20 }, (_, index) => opening(`r${index}`, index)));
    const claims = await Promise.all([first.claimEvents(12), second.claimEvents(12)]);
    expect(new Set(claims.flat().map(({ serial }) => serial)).size).toBe(20);
    expect(claims.flat()).toHaveLength(20);
    const age = () =>
      sql("UPDATE _dc_alert_events SET claimed_until = claimed_until - '11 s'::interval");
    await second.settleEvents(claims[1].map(({ serial }) => serial));
    await age();
    expect([await first.claimEvents(), await second.claimEvents()]).toEqual([[], []]);
    await first.close();
    await age();
    expect(await second.claimEvents()).toEqual(claims[0]);
  });

  it("connects again after a failure, and makes its tables again", async () => {
    const { open, sql, name } = await place();
    const store = await open();
    await store.apply([opening("a", 1)]);
    await sql(`DROP TABLE alerts, robots, _dc_fleet, _dc_alert_events;
      SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '${name}'`);
    await expect(store.apply([recovery("a", 2)])).rejects.toThrow(/^PostgreSQL at /);
    expect(await store.apply([opening("b", 3)])).toMatchObject([{ id: 1 }]);
  });

  it("serves a role that may only read, whatever its time zone", async () => {
    const { open, sql, name, urlWith } = await place();
    const [alert] = await (await open()).apply([opening("a", 1)]);
    await sql(`GRANT SELECT ON ALL TABLES IN SCHEMA ${name} TO ${name};
      ALTER ROLE ${name} SET timezone = 'Asia/Kathmandu'`);
    expect(await (await open(urlWith({ username: name }))).alerts()).toEqual([alert]);
  });

  it("notes its address in the data folder without a secret", async () => {
    const [{ open, urlWith }, dataDir] = [await place(), scratch()];
    const store = await open(urlWith({ password: "hush1" }, { password: "hush2" }), dataDir);
    const note = readFileSync(join(dataDir, "fleet-store.json"), "utf8");
    expect(note).toContain("postgres://postgres@127.0.0.1");
    expect(note + store.name).not.toContain("hush");
  });
});
