import fc from "fast-check";
import { expect, it } from "vitest";
import { isOnline, isoTime } from "../../src/record/alert.js";
import { storedName } from "../../src/storage/alerts/sql.js";
import type { FleetStore } from "../../src/storage/alerts/types.js";

export interface Place {
  /** Another handle on the same store. */
  open(): Promise<FleetStore>;
  sql(text: string): Promise<unknown[]>;
}

export const at = (seconds: number) => 1_700_000_000_000_000_000n + BigInt(seconds * 1e9);
const iso = (seconds: number) => isoTime(at(seconds));

export const opening = (robot: string, seconds: number, more = {}) =>
  ({ action: "open", robot, type: "stuck_robot", time: at(seconds), ...more }) as const;
export const recovery = (robot: string, seconds: number, more = {}) =>
  ({ action: "recover", robot, type: "stuck_robot", time: at(seconds), ...more }) as const;

/** What both stores do alike. */
export function fleetStoreContract(newPlace: () => Promise<Place>): void {
  const newStore = async () => (await newPlace()).open();

  it("withholds a silenced type's Alerts, its parts' too, until the Silence ends", async () => {
    const store = await newStore();
    const silence = await store.silence({
      robot: "r1",
      type: "parts",
      reason: "it's",
      durationMs: 3_600_000,
    });
    const open = (type) => opening("r1", 1, { type, timing: "current" });
    await store.apply([
      open("parts:a"),
      open("parts:b"),
      open("other"),
      recovery("r1", 2, { type: "parts:b" }),
    ]);
    expect(await store.silences()).toEqual([silence]);
    expect(await store.withheldAlerts()).toEqual([]);
    await store.unsilence(silence.id);
    await expect(store.unsilence(silence.id)).rejects.toThrow("already ended");
    expect(await store.withheldAlerts()).toMatchObject([{ id: 1, isBehind: false }]);
    for (const _ of [1, 2]) await store.pageWithheld([1, 2]);
    const paged = (await store.claimEvents()).filter(({ payload }) => !payload.late);
    expect(paged.map(({ payload }) => payload.alert_type)).toEqual(["other", "parts:a"]);
  });

  it("keeps the Alerts of two recordings apart", async () => {
    const store = await newStore();
    await store.apply(["a", "b", "a", "b"].map((recording) => opening("r1", 1, { recording })));
    await store.apply([recovery("r1", 5, { recording: "a" })]);
    expect((await store.alerts()).map(({ status }) => status)).toEqual(["open", "resolved"]);
    expect([...(await store.recordingsOf("unresolved"))]).toEqual([[2, "b"]]);
  });

  it("adds up activity, and counts nothing twice", async () => {
    const store = await newStore();
    const events = [{ robot: "r1", id: "m", time_ms: 5, kind: "aborted" }];
    for (const [from_ms, until_ms] of [
      [0, 10],
      [10, 20],
      [0, 20],
      [15, 25],
    ]) {
      const span = { robot: "r1", hour_ms: 0, recording: "", from_ms, until_ms };
      await store.saveActivity({
        travel: [{ ...span, distance_m: until_ms - from_ms, moving_s: 1 }],
        events,
      });
    }
    expect(await store.activity(0, 100)).toMatchObject({
      travel: [{ distance_m: 25, moving_s: 2.5 }],
      events,
    });
    expect(await store.activity(50, 100)).toEqual({ travel: [], events: [] });
    expect(await store.activity(0, 100, "r2")).toEqual({ travel: [], events: [] });
    expect(await store.latestEvents("r1", 5)).toEqual(events);
  });

  const remote = (id: number, opened: number, ended?: number) =>
    ({
      ...{ id, robot_id: "r1", alert_type: "stuck_robot", severity: "high", message: "theirs" },
      ...{ pos_x: 1, pos_y: 2, created_at: iso(opened), acknowledged_at: null },
      status: ended === undefined ? "open" : "resolved",
      resolved_at: ended === undefined ? null : iso(ended),
      recovered_at: ended === undefined ? null : iso(ended),
    }) as const;

  it("joins a robot's Alerts once, and to its own Rule's for the same episode", async () => {
    const store = await newStore();
    const statuses = async () => (await store.alerts()).map(({ id, status }) => `${id} ${status}`);
    await store.apply([opening("r1", 101), recovery("r1", 110), opening("r1", 1001)]);
    const remotes = [remote(7, 100, 109), remote(8, 500, 510), remote(9, 1000)];
    for (const _ of [1, 2]) await store.joinAlerts("r1", remotes);
    await store.apply([recovery("r1", 1002)]);
    expect(await statuses()).toEqual(["2 open", "3 resolved", "1 resolved"]);
    // The robot's clock has gone back, and these are new episodes all the same.
    await store.joinAlerts("r1", [remote(9, 1000, 1010), remote(10, 101, 105), remote(11, 502)]);
    expect((await statuses()).sort()).toEqual(
      ["resolved", "resolved", "resolved", "resolved", "open"].map(
        (status, n) => `${n + 1} ${status}`,
      ),
    );
    const since = await store.alertsSince(3, [1], 1);
    expect(since.alerts.map(({ id }) => id)).toEqual([1, 4]);
  });

  it("owes a robot what an operator has done, until the robot has been told", async () => {
    const store = await newStore();
    expect(await store.owedActions()).toEqual([]);
    await store.joinAlerts("r1", [remote(7, 100)]);
    for (const action of ["acknowledge", "resolve"] as const) {
      await store[action](1, at(200));
      const owed = await store.owedActions();
      expect(owed).toEqual([{ sender: "r1", id: 7, created_at: iso(100), action }]);
      await store.settleAction(owed[0]);
      expect(await store.owedActions()).toEqual([]);
    }
  });

  it("keeps an operator's notes with the Alert, in its events, and for its robot", async () => {
    const store = await newStore();
    await store.joinAlerts("r1", [remote(7, 100)]);
    expect(await store.acknowledge(1, at(200), " it's @all\0 ")).toMatchObject({
      acknowledged_note: "it's @all\uFFFD",
    });
    await expect(store.acknowledge(1, at(201), "again")).rejects.toThrow("already acknowledged");
    await store.resolve(1, at(300), "freed");
    const notes = { acknowledged_note: "it's @all\uFFFD", resolved_note: "freed" };
    expect(await store.owedActions()).toMatchObject([{ action: "resolve", ...notes }]);
    await store.joinAlerts("r1", [
      { ...remote(8, 500, 510), recovered_at: null, resolved_note: "theirs" },
      remote(9, 900, 910),
    ]);
    await expect(store.resolve(3, at(999), "too late")).rejects.toThrow("already resolved");
    const [last, ...older] = await store.alerts();
    expect(last).not.toHaveProperty("resolved_note");
    expect(older).toMatchObject([{ resolved_note: "theirs" }, notes]);
    const noted = (await store.claimEvents()).filter(({ payload }) => payload.note);
    expect(noted.map(({ payload }) => payload.text.replace(/^.*?\) /, ""))).toEqual([
      "acknowledged: it's @\u200Ball\uFFFD",
      "resolved: freed",
      "resolved: theirs",
    ]);
    expect(await store.alerts({ limit: 1, offset: 1 })).toMatchObject([{ id: 2 }]);
    expect(await store.alerts({ opened: [at(100), at(500)] })).toMatchObject([{ id: 1 }]);
  });

  it("keeps each robot's latest health", async () => {
    const store = await newStore();
    expect(await store.health()).toEqual([]);
    for (const uptime_s of [1, 2]) {
      const reports = [{ robot_id: "r'1", uptime_s, version: "\0" }];
      await store.saveHealth(reports, [{ robot: "r'1", time: at(uptime_s) }], at(uptime_s));
      expect(await store.health()).toEqual(reports);
    }
    expect(await store.robots()).toMatchObject([{ robot_id: "r'1", last_seen: iso(2) }]);
  });

  it("keeps the latest heartbeat, the first time and the model, in any order", async () => {
    const store = await newStore();
    await store.heartbeat([{ robot: "tb10", model: "burger" }, { robot: "tb2" }]);
    expect(await store.robots()).toMatchObject([
      { robot_id: "tb2", model: "unknown", first_seen: null, last_seen: null },
      { robot_id: "tb10", model: "burger", last_seen: null, pos_x: null },
    ]);
    const beat = (seconds: number) => {
      const position = { x: seconds + 0.1, y: -1 };
      return { robot: "tb10", time: at(seconds), position, speed: 0.25 };
    };
    await store.heartbeat([beat(6), beat(9), beat(5)]);
    await store.heartbeat([beat(7)]);
    await store.heartbeat([{ robot: "tb10", model: "waffle" }]);
    const [never, seen] = await store.robots();
    expect(seen).toEqual({
      ...{ robot_id: "tb10", model: "waffle", first_seen: iso(5), last_seen: iso(9) },
      ...{ pos_x: 9.1, pos_y: -1, speed: 0.25 },
    });
    const nowMs = Date.parse(iso(9));
    expect([9_999, 10_000].map((ms) => isOnline(seen, nowMs + ms))).toEqual([true, false]);
    expect(isOnline(never, 0)).toBe(false);
  });

  it("lets a heartbeat from before the clock was set back give way", async () => {
    const store = await newStore();
    const beat = (robot: string, seconds: number) => ({ robot, time: at(seconds), speed: seconds });
    await store.heartbeat([beat("ahead", 3600), beat("near", 30), beat("quiet", 3600)]);
    await store.heartbeat([beat("ahead", 5), beat("near", 5), { robot: "quiet" }], at(5));
    const seen = (await store.robots()).map(({ last_seen, speed }) => [last_seen, speed]);
    expect(seen).toEqual([5, 30, 3600].map((seconds) => [iso(seconds), seconds]));
  });

  it("opens one Alert a robot and type, with its own time, and registers the robot", async () => {
    const store = await newStore();
    const details = { severity: "low", position: { x: 1.5, y: Number.NaN }, message: "still" };
    const results = await store.apply([
      opening("a", 1.000002, details),
      opening("a", 2),
      opening("a", 3, { type: "pose_jump" }),
    ]);
    expect(results.map((alert) => alert?.id)).toEqual([1, undefined, 2]);
    expect(await store.alert(1)).toEqual({
      ...{ id: 1, robot_id: "a", alert_type: "stuck_robot", severity: "low", status: "open" },
      ...{ pos_x: 1.5, pos_y: null, created_at: "2023-11-14T22:13:21.000002Z", message: "still" },
      ...{ acknowledged_at: null, resolved_at: null, recovered_at: null, file: null },
    });
    expect(await store.robots()).toMatchObject([{ robot_id: "a", last_seen: null }]);
  });

  it("keeps an acknowledgement across a restart, and resolves on recovery", async () => {
    const place = await newPlace();
    const first = await place.open();
    await first.apply([opening("a", 1)]);
    await first.acknowledge(1, at(2));
    await first.close();
    const store = await place.open();
    expect(await store.apply([opening("a", 3)])).toEqual([undefined]);
    expect(await store.alerts({ status: "unresolved" })).toMatchObject([
      { status: "acknowledged" },
    ]);
    expect(await store.apply([recovery("a", 4), recovery("a", 5), recovery("b", 5)])).toMatchObject(
      [
        { status: "resolved", acknowledged_at: iso(2), resolved_at: iso(4), recovered_at: iso(4) },
        undefined,
        undefined,
      ],
    );
  });

  it("refuses an unknown id and each illegal transition, and says why", async () => {
    const store = await newStore();
    await store.apply([opening("a", 1)]);
    for (const id of [2, 2 ** 40, 1.5, Number.NaN]) {
      await expect(store.resolve(id, at(2))).rejects.toMatchObject({ reason: "unknown" });
    }
    await store.acknowledge(1, at(2));
    await expect(store.acknowledge(1, at(3))).rejects.toThrow(/already acknowledged, since 2023/);
    await store.resolve(1, at(4));
    await expect(store.resolve(1, at(5))).rejects.toThrow(/already resolved/);
    await expect(store.acknowledge(1, at(5))).rejects.toMatchObject({ reason: "illegal" });
    expect(await store.claimEvents()).toHaveLength(3);
  });

  it("changes nothing when history is read again from any point", async () => {
    const store = await newStore();
    let run = 0;
    const lengths = fc.tuple(fc.integer({ min: 1, max: 7 }), fc.nat(7), fc.nat(7));
    const property = fc.asyncProperty(lengths, async ([edges, readFirst, from]) => {
      const robot = `r${run++}`;
      const history = Array.from({ length: edges }, (_, index) =>
        (index % 2 === 0 ? opening : recovery)(robot, index * 10),
      );
      await store.apply(history.slice(0, readFirst));
      await store.apply(history.slice(Math.min(from, readFirst)));
      const alerts = (await store.alerts({ robot })).reverse();
      const times = alerts.flatMap((alert) => [alert.created_at, alert.resolved_at ?? []].flat());
      expect(times).toEqual(history.map(({ time }) => isoTime(time)));
    });
    await fc.assert(property, { numRuns: 25 });
  });

  it("knows an episode again whose opening is seen later, even if an operator ended it", async () => {
    const store = await newStore();
    await store.apply([opening("a", 10)]);
    await store.resolve(1, at(1e6));
    await store.apply([opening("a", 10), recovery("a", 20), opening("a", 15)]);
    expect(await store.alerts()).toMatchObject([{ resolved_at: iso(1e6), recovered_at: iso(20) }]);
    expect(await store.apply([opening("a", 30)])).toMatchObject([{ id: 2 }]);
  });

  it("takes an opening a little early, or before an operator's resolve, for history", async () => {
    const store = await newStore();
    await store.apply([opening("a", 100), opening("recorded", 100)]);
    await store.resolve(1, at(200));
    await store.resolve(2, at(1e8));
    const openings = [
      opening("a", 41),
      opening("a", 200),
      opening("a", 201),
      opening("recorded", 201),
    ];
    expect((await store.apply(openings)).map(Boolean)).toEqual([false, false, true, true]);
  });

  it("follows a robot whose clock went back", async () => {
    const store = await newStore();
    await store.apply([opening("a", 100), recovery("a", 1, { clockWentBack: true })]);
    await store.apply([opening("a", 2)]);
    expect(await store.alerts()).toMatchObject([
      { id: 1, resolved_at: iso(100) },
      { id: 2, status: "open" },
    ]);
  });

  it("enforces the states and one unresolved Alert on any writer", async () => {
    const place = await newPlace();
    await (await place.open()).apply([opening("a", 1)]);
    const insert = (status: string) =>
      place.sql(
        `INSERT INTO alerts (robot_id, alert_type, status) VALUES ('a', 'stuck_robot', '${status}')`,
      );
    await expect(insert("snoozed")).rejects.toThrow(/check constraint/i);
    await expect(insert("acknowledged")).rejects.toThrow(/unique constraint/i);
    await insert("resolved");
  });

  it("lists the newest first, by status and robot, and links a File", async () => {
    const store = await newStore();
    await store.apply([opening("a", 3), opening("b", 1), opening("c", 2), recovery("c", 4)]);
    const ids = async (filter = {}) => (await store.alerts(filter)).map(({ id }) => id);
    expect(await ids()).toEqual([1, 3, 2]);
    expect(await ids({ status: "open", limit: 1 })).toEqual([1]);
    expect(await ids({ status: "resolved", robot: "c" })).toEqual([3]);
    expect([await store.linkFile(2, "x.mcap"), await store.linkFile(9, "y")]).toEqual([
      true,
      false,
    ]);
    expect(await store.alert(2)).toMatchObject({ file: "x.mcap" });
  });

  it("tells the prefix of its events' ids", async () => {
    const store = await newStore();
    await store.apply([opening("a", 1)]);
    const idPrefix = await store.eventIdPrefix();
    expect(await store.claimEvents()).toMatchObject([{ idPrefix }]);
  });

  it("gives each transition as an event until it is settled", async () => {
    const place = await newPlace();
    const [store, operator] = [await place.open(), await place.open()];
    await store.apply([opening("a", 1, { position: { x: 1, y: 2 }, message: "still for 10 s" })]);
    await operator.acknowledge(1, at(2));
    await store.apply([recovery("a", 3, { position: { x: 3, y: 4 } })]);
    await store.apply([opening("a", 4, { type: "pose_jump" })]);
    await operator.resolve(2, at(5));
    const events = [...(await store.claimEvents(2)), ...(await store.claimEvents())];
    expect(events.map(({ time }) => time)).toEqual([1, 2, 3, 4, 5].map(at));
    expect(events.map(({ payload }) => payload)).toMatchObject([
      { alert_id: 1, robot_id: "a", event: "stuck", status: "open", severity: "high", pos_x: 1 },
      { event: "acknowledged", status: "acknowledged", severity: "info" },
      { event: "recovered", status: "resolved", severity: "info", pos_x: 3, pos_y: 4 },
      { alert_id: 2, alert_type: "pose_jump", event: "opened", pos_x: null },
      { event: "resolved", status: "resolved" },
    ]);
    expect(await store.claimEvents()).toEqual([]);
    await store.settleEvents([1, 2, 3, 5]);
    store.releaseEvents();
    expect(await store.claimEvents()).toEqual([events[3]]);
    await store.settleEvents([4]);
    await store.apply([opening("b", 6)]);
    expect(await store.claimEvents()).toMatchObject([{ serial: 6, idPrefix: events[0].idPrefix }]);
  });

  it("keeps any robot id as text, and each apart", async () => {
    const store = await newStore();
    const long = Array.from({ length: 3000 }, (_, index) => index.toString(36)).join("");
    const plain = ["a'); DROP TABLE alerts; --", 'q"\\\n$1', "__proto__", "007", "ロボ", ""];
    const ids = [...plain, "a\0", "a\ud800", "a\uFFFD", `${long}1`, `${long}2`];
    await store.heartbeat(ids.map((robot) => ({ robot, model: robot, time: at(1) })));
    await store.apply(ids.map((robot) => opening(robot, 1, { message: robot })));
    const stored = (await store.robots()).map(({ robot_id }) => robot_id);
    expect(stored.toSorted()).toEqual(ids.map(storedName).toSorted());
    expect(stored).toEqual(expect.arrayContaining(plain));
    await store.apply(stored.map((robot) => recovery(robot, 2)));
    expect(await store.alerts({ status: "resolved" })).toHaveLength(ids.length);
  });

  it("lets several writers start at once and open each Alert once", async () => {
    const place = await newPlace();
    const stores = await Promise.all([1, 2, 3, 4].map(() => place.open()));
    const robots = Array.from({ length: 40 }, (_, index) => `r${index}`);
    await Promise.all(
      stores.map(async (store, index) => {
        const mine = index % 2 ? robots : robots.toReversed();
        const beat = () => store.heartbeat(mine.map((robot) => ({ robot, time: at(index) })));
        if (index < 2) await beat();
        await store.apply(mine.map((robot) => opening(robot, index)));
        await beat();
      }),
    );
    expect(await stores[0].alerts()).toHaveLength(robots.length);
    expect(await stores[0].claimEvents()).toHaveLength(robots.length);
  });

  it("refuses a newer format", async () => {
    const place = await newPlace();
    await (await place.open()).robots();
    await place.sql("UPDATE _dc_fleet SET version = 2");
    await expect((await place.open()).robots()).rejects.toThrow(/format 2.*newer dc-engine/);
  });
}
