import { expect, test } from "vitest";
import { readingsTable } from "../../src/fleet/file/translate.js";
import { nanosAt, odometry, withConsole } from "../console/support.js";
import { range, until } from "../support/basics.js";
import { database } from "./postgres-rig.js";
import { column, scratchTable, url } from "./questdb-rig.js";

test("an Alert in PostgreSQL is acknowledged, and opens onto its robot's rows in QuestDB", async () => {
  const [table, postgres, robot] = [scratchTable(), await database(), "o'hara"];
  const { engine, get, post } = await withConsole({
    fleet: { store: { kind: "postgres", config: { url: postgres.url } } },
    rules: [{ id: "far", kind: "threshold", config: { field: "x", above: 3 } }],
    datasets: [readingsTable(table, { topic: "/odom" }, "odometry")],
    destinations: [
      { id: "questdb", kind: "questdb", inputs: [table], config: { url, time_key: "timestamp" } },
    ],
  });
  const startMs = Date.now() - 30_000;
  const emit = (origin, x) =>
    engine.emit("/odom", odometry(x, 0), { origin, time: nanosAt(startMs + x * 5000) });
  await Promise.all([emit("other", 1), ...range(5).map((x) => emit(robot, x))]);
  await until(async () => expect(await column(`SELECT count() FROM ${table}`)).toEqual([6]));
  await until(async () =>
    expect((await get("/api/alerts")).alerts).toMatchObject([{ robot_id: robot }]),
  );
  const [{ id }] = (await get("/api/alerts")).alerts;
  expect((await get(`/api/alerts/${id}`)).series).toContainEqual({
    ...{ topic: table, field: "pos_x", origin: robot, downsampled: false, values: range(5) },
    gaps_ms: [],
    times_ms: range(5).map((x) => startMs + x * 5000),
  });
  expect((await post(`/api/alerts/${id}/ack`)).json.status).toBe("acknowledged");
});
