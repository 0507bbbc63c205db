import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, it, onTestFinished } from "vitest";
import { createEngine } from "../../src/index.js";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { ALERTS_KEPT } from "../../src/storage/alerts/sqlite.js";
import { AlertTable } from "../../src/storage/alerts/tables.js";
import { scratch } from "../support/files.js";
import { at, fleetStoreContract, opening, recovery } from "./contract.js";

function place(dataDir = scratch()) {
  const path = join(dataDir, "dc.sqlite");
  const open = async (options = {}) => {
    const store = await openFleetStore({ dataDir, ...options });
    onTestFinished(() => store.close());
    return store;
  };
  const sql = async (text) => {
    const database = new Database(path);
    try {
      const statement = database.prepare(text);
      return statement.reader ? statement.all() : [statement.run()];
    } finally {
      database.close();
    }
  };
  return { dataDir, path, open, sql };
}

/** Stores Records in Datasets of these names, as the `sqlite` Destination does. */
async function storeDatasets(dataDir, ids, count = 1, config = {}) {
  const fields = [{ id: 1000, name: "note", type: "str" }];
  const engine = await createEngine({
    shipper: { data_dir: dataDir },
    datasets: ids.map((id) => ({ id, match: { topic: "/notes" }, fields })),
    destinations: [{ id: "local", kind: "sqlite", inputs: ids, config }],
  });
  await engine.start();
  const note = "x".repeat(1000);
  await Promise.all(Array.from({ length: count }, () => engine.emit("/notes", { note })));
  await engine.stop();
}

describe("the fleet store in SQLite", () => {
  fleetStoreContract(async () => place());

  it("takes other names where Datasets already have robots and alerts", async () => {
    const { dataDir, open, sql } = place();
    await storeDatasets(dataDir, ["Alerts", "robots"]);
    await (await open()).apply([opening("a", 1)]);
    await storeDatasets(dataDir, ["Alerts", "robots"]);
    expect(await sql("SELECT note FROM alerts")).toHaveLength(2);
    expect(await sql("SELECT id FROM _alerts JOIN _robots USING (robot_id)")).toEqual([{ id: 1 }]);
  });

  it("gives its names up to Datasets that come later, while it is open", async () => {
    const { dataDir, open, sql } = place();
    const store = await open();
    await store.apply([opening("a", 1)]);
    await storeDatasets(dataDir, ["ALERTS", "robots"]);
    await store.apply([recovery("a", 2), opening("b", 3)]);
    expect(await store.alerts()).toMatchObject([{ id: 2 }, { id: 1, status: "resolved" }]);
    expect(await sql("SELECT note FROM alerts UNION ALL SELECT note FROM robots")).toHaveLength(2);
  });

  it("loses no Alert to the Destination's retention", async () => {
    const { dataDir, open, sql } = place();
    const store = await open();
    await store.apply([opening("a", 1), recovery("a", 2)]);
    await storeDatasets(dataDir, ["notes"], 3000, { retention: { max_size: "1MiB" } });
    expect((await sql("SELECT 1 FROM notes")).length).toBeLessThan(1500);
    expect(await store.alerts()).toHaveLength(1);
  });

  it("forgets the oldest resolved Alerts, and never an unresolved one", async () => {
    const { open, sql } = place();
    const store = await open();
    await store.apply([opening("a", 1), opening("b", 2), recovery("b", 3)]);
    await store.apply([opening("c", 4), recovery("c", 5)]);
    await sql(`UPDATE sqlite_sequence SET seq = ${ALERTS_KEPT + 1} WHERE name = 'alerts'`);
    await store.apply([opening("d", 6)]);
    expect((await store.alerts()).map(({ robot_id }) => robot_id)).toEqual(["d", "c", "a"]);
  });

  it.each(["unresolved", "open"])(
    "finds the %s Alerts without reading the others",
    async (status) => {
      const { open, sql } = place();
      await (await open()).robots();
      const dialect = { alerts: "alerts", timeType: "TEXT", timeText: (column) => column };
      const { text } = new AlertTable(dialect).list({ status }).next().value;
      const [plan] = await sql(`EXPLAIN QUERY PLAN ${text.replace("$1", "'open'")}`);
      expect(plan.detail).toMatch("alerts_unresolved_idx");
    },
  );

  it("waits for another writer without blocking the process", async () => {
    const { path, open } = place();
    const store = await open();
    await store.apply([opening("a", 1)]);
    const other = new Database(path).exec("BEGIN IMMEDIATE");
    const acknowledged = store.acknowledge(1, at(2));
    await new Promise(setImmediate);
    other.close();
    expect(await acknowledged).toMatchObject({ status: "acknowledged" });
  });

  it("starts anew when its file is deleted, with events of new ids", async () => {
    const { dataDir, open } = place();
    const store = await open();
    await store.apply([opening("a", 1)]);
    const [before] = await store.claimEvents();
    for (const name of readdirSync(dataDir)) rmSync(join(dataDir, name));
    await store.apply([opening("b", 1)]);
    await store.settleEvents([before.serial]);
    const [after] = await store.claimEvents();
    expect(after).toMatchObject({ serial: before.serial, payload: { robot_id: "b" } });
    expect(after.idPrefix).not.toBe(before.idPrefix);
  });

  it("reads as empty for a visitor, who makes no file, until an engine has made it", async () => {
    const { path, open } = place();
    const visitor = await open({ visitor: true });
    expect(await visitor.alerts()).toEqual([]);
    expect(existsSync(path)).toBe(false);
    await (await open()).apply([opening("a", 1)]);
    expect(await visitor.acknowledge(1, at(2))).toMatchObject({ status: "acknowledged" });
  });

  it("names a file that is no database", async () => {
    const { path, open } = place();
    writeFileSync(path, "robots: []\n".repeat(100));
    await expect((await open()).robots()).rejects.toThrow(`${path} is not a SQLite database`);
  });
});
