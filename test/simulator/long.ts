/**
 * `npm run test:long -- [--seed N] [--sites TEXT] [--crashes 100000] [--minutes N]`: each sync taken out in turn,
 * and then crashes, until there have been that many or the run is that old.
 */
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { buildSimulator } from "./build.js";
import { catchWithout, explore } from "./explore.js";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(randomInt(2 ** 31)) },
    crashes: { type: "string", default: "100000" },
    minutes: { type: "string", default: "Infinity" },
    sites: { type: "string", default: "" },
    scenarios: { type: "string", default: "3000" },
  },
});
const seed = Number(values.seed);
console.log(`--seed ${seed}`);
const { simulate, sites } = await buildSimulator();

// The engine meets many errors here, and their stacks would cost a tenth of the time.
Error.stackTraceLimit = 0;

function elapsed() {
  const { user, system } = process.cpuUsage();
  return `${Math.round(process.uptime())} s, ${Math.round((user + system) / 1e6)} s of CPU`;
}

for (const site of sites.filter((site) => site.includes(values.sites)).sort()) {
  const caught = await catchWithout(simulate, site, {
    seed,
    scenariosMax: Number(values.scenarios),
  });
  if (!caught) process.exitCode = 1;
  const verdict = caught ? `caught in scenario ${caught.scenario}: ${caught.why}` : "NOT CAUGHT";
  console.log(`without the sync at ${site}: ${verdict.slice(0, 110)}`);
}
console.log(`the syncs are done (${elapsed()})`);

let shown = 0;
function onRound({ cut, kill }) {
  if (cut + kill < shown + 5000) return;
  shown += 5000;
  console.log(`${cut + kill} crashes so far (${elapsed()})`);
}

const isOver = () => process.uptime() > Number(values.minutes) * 60;
const totals = await explore(simulate, { seed, crashes: Number(values.crashes), onRound, isOver });
const { cut, kill, inRecovery, scenarios, records } = totals;
console.log(
  `${cut + kill} crashes (${cut} power cuts, ${kill} kills; ${inRecovery} during a start) in`,
  `${scenarios} scenarios with ${records} Records: every property held (seed ${seed}; ${elapsed()})`,
);
