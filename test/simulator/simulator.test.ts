import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { until } from "../support/basics.js";
import { buildSimulator } from "./build.js";
import { catchWithout, explore } from "./explore.js";
import { scenarios } from "./scenario.js";

const { seed } = fc.readConfigureGlobal();
let simulate;
let sites;

beforeAll(async () => {
  ({ simulate, sites } = await buildSimulator());
});

test("nothing acknowledged is lost, changed or doubled through crashes and faults", async () => {
  const totals = await explore(simulate, { seed, crashes: 600 });
  expect(Math.min(totals.cut, totals.kill, totals.inRecovery)).toBeGreaterThan(100);
  expect(sites.filter((site) => !totals.sites.has(site))).toEqual([]);
}, 300_000);

test("every fsync of the source is known, so that none drops out of the mutation run", () => {
  expect(sites).toHaveLength(14);
});

test("a scenario replays exactly", async () => {
  const eventful = scenarios.filter((one) => one.hasServer && one.commands.length > 30);
  for (const scenario of fc.sample(eventful, { numRuns: 2, unbiased: true })) {
    const traces = [[], []];
    for (const lines of traces) await simulate(scenario, { trace: (line) => lines.push(line) });
    expect(traces[0].length).toBeGreaterThan(100);
    expect(traces[1]).toEqual(traces[0]);
  }
});

test("no killed engine stays in memory, which would slow a long run and then end it", async () => {
  setFlagsFromString("--expose-gc");
  const collectGarbage = runInNewContext("gc");
  const linked = scenarios.filter((one) => one.hasServer && one.commands.length < 5);
  const [first, second] = fc.sample(linked, { numRuns: 2, unbiased: true });
  // Only the scenario's world refers to this function.
  const trace = new WeakRef(() => {});
  await simulate(first, { trace: trace.deref() });
  await simulate(second);
  await until(() => {
    collectGarbage();
    expect(trace.deref()).toBeUndefined();
  });
});

test("the simulator fails without the sync of a commit, or that of a new folder", async () => {
  const commit = sites.filter((site) => site.includes("lane.ts"))[1];
  const folders = sites.find((site) => site.includes("disk.ts"));
  for (const site of [commit, folders]) {
    expect(await catchWithout(simulate, site, { seed, scenariosMax: 200 })).toBeDefined();
  }
});
