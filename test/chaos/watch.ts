/** Looks at the Ledger and the processes all through the run, and waits for the engine to recover. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { expectBalanced } from "../support/rig.js";
import { usageOf } from "./processes.js";
import { ROLES } from "./robot.js";
import { CAMERA, DEAD } from "./world.js";

const LOOK_MS = 2000;

/** Two supervisions in a row can each wait for 30 s, and the machine may be busy. */
const PATIENCE_S = 180;

const sum = (values) => values.reduce((total, value) => total + value, 0);

const without = (counts, id) => Object.entries(counts).filter(([own]) => own !== id);

function checkLedger(status) {
  expectBalanced(status);
  const accepted = sum(without(status.sources, CAMERA.source).map(([, source]) => source.accepted));
  for (const [id, { routed, dead, evicted }] of without(status.destinations, DEAD)) {
    expect({ id, routed, dead, evicted }).toEqual({ id, routed: accepted, dead: 0, evicted: 0 });
  }
}

export function startWatch({ robot, servers, publishers, seconds, note }, traffic) {
  const watch = { looks: 0, withheld: 0, unbalanced: [], samples: [], recoveriesS: [] };

  async function look() {
    const status = await robot.status().catch(() => undefined);
    if (!status) return undefined;
    watch.looks++;
    try {
      checkLedger(status);
    } catch {
      watch.unbalanced.push(status);
      note(`UNBALANCED ${JSON.stringify(status)}`);
    }
    return status;
  }
  async function sample() {
    const usage = ROLES.map((role) => [role, robot.pidsOf(role).map(usageOf)[0]]);
    const { lanes, history } = (await look()) ?? {};
    // The history has a quota and a check of its own.
    const logBytes =
      lanes && sum(Object.values(lanes).map(({ bytes }) => bytes)) - (history?.bytes ?? 0);
    watch.samples.push({ atS: seconds(), logBytes, ...Object.fromEntries(usage) });
  }
  const sampling = setInterval(sample, LOOK_MS);
  onTestFinished(() => clearInterval(sampling));

  async function eventually(what, check) {
    for (const endS = seconds() + PATIENCE_S; ; await sleep(250)) {
      if (robot.gaveUp) throw new Error(robot.gaveUp);
      for (const [name, { death }] of Object.entries(servers)) {
        if (death()) throw new Error(`the run's ${name} has ended by itself (${death()})`);
      }
      try {
        return await check();
      } catch (cause) {
        if (seconds() < endS) continue;
        throw new Error(`never true: ${what}; ${JSON.stringify(await look())}`, { cause });
      }
    }
  }
  const ledgerShows = (what, holds) =>
    eventually(what, async () => {
      const status = await look();
      expect(status && holds(status)).toBeTruthy();
      return status;
    });
  function acknowledgement() {
    const before = traffic.frames.length;
    return eventually("a new frame is acknowledged", () =>
      expect(traffic.frames.slice(before).some((frame) => frame.acknowledged)).toBe(true),
    );
  }
  const drained = (ids, what) =>
    ledgerShows(what, ({ destinations }) => ids.every((id) => destinations[id].pending === 0));

  /** Every way in takes something new, and every way out has passed what there was. */
  async function recovered() {
    const startS = seconds();
    await acknowledgement();
    const before = await ledgerShows("the Ledger answers", () => true);
    const live = [...publishers, CAMERA]
      .map(({ source }) => source)
      .filter((id) => before.sources[id]);
    await ledgerShows("everything flows again", ({ sources, destinations, files }) =>
      [
        ...live.map((id) => sources[id].accepted > before.sources[id].accepted),
        files.queued === 0 || files.uploaded > before.files.uploaded,
        ...without(before.destinations, DEAD).map(
          ([id, { routed }]) => destinations[id].delivered >= routed,
        ),
      ].every(Boolean),
    );
    watch.recoveriesS.push(seconds() - startS);
  }
  return Object.assign(watch, { eventually, ledgerShows, acknowledgement, drained, recovered });
}
