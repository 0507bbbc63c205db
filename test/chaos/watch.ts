/** Looks at the Ledger and the processes all through the run, and waits for the engine to recover. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { expectBalanced } from "../support/rig.js";
import { usageOf } from "./processes.js";
import { ROLES } from "./robot.js";

const LOOK_MS = 2000;

/** Two supervisions in a row can each wait for 30 s, and the machine may be busy. */
const PATIENCE_S = 180;

const sum = (values) => values.reduce((total, value) => total + value, 0);

function checkLedger(status) {
  expectBalanced(status);
  const accepted = sum(Object.values(status.sources).map((source) => source.accepted));
  for (const [id, { routed, dead, evicted }] of Object.entries(status.destinations)) {
    expect({ id, routed, dead, evicted }).toEqual({ id, routed: accepted, dead: 0, evicted: 0 });
  }
}

export function startWatch({ robot, servers, seconds, note }, traffic) {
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
    const lanes = (await look())?.lanes;
    const logBytes = lanes && sum(Object.values(lanes).map(({ bytes }) => bytes));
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
    await ledgerShows("everything flows again", ({ sources, destinations, files }) =>
      [
        sources.ros.accepted > before.sources.ros.accepted,
        files.queued === 0 || files.uploaded > before.files.uploaded,
        ...Object.entries(before.destinations).map(
          ([id, { routed }]) => destinations[id].delivered >= routed,
        ),
      ].every(Boolean),
    );
    watch.recoveriesS.push(seconds() - startS);
  }
  return Object.assign(watch, { eventually, ledgerShows, acknowledgement, drained, recovered });
}
