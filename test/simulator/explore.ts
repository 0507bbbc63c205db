import fc from "fast-check";
import { scenarios } from "./scenario.js";

const TRACE_LINES = 80;

/** Shrinking a long scenario to its end can take an hour. */
const SHRINK_MS = 120_000;

/** fast-check's report has the seed and the smallest scenario. This adds how that one ended. */
async function reportOf(simulate, details) {
  const lines = [];
  const trace = (line) => lines.push(line);
  await simulate(details.counterexample[0], { trace }).catch(trace);
  return [fc.defaultReportMessage(details), ...lines.slice(-TRACE_LINES)].join("\n");
}

/** Runs scenarios until there have been so many crashes, and adds up what happened. */
export async function explore(simulate, { seed, crashes, onRound, isOver }) {
  const totals = { scenarios: 0, records: 0, cut: 0, kill: 0, inRecovery: 0, sites: new Set() };
  const property = fc.asyncProperty(scenarios, async (scenario) => {
    const outcome = await simulate(scenario);
    totals.scenarios++;
    totals.records += outcome.records;
    for (const [kind, count] of Object.entries(outcome.crashes)) totals[kind] += count;
    for (const site of outcome.sites) totals.sites.add(site);
  });
  for (let round = 0; totals.cut + totals.kill < crashes && !isOver?.(); round++) {
    const options = { seed: seed + round, numRuns: 10, unbiased: true };
    const details = await fc.check(property, { ...options, interruptAfterTimeLimit: SHRINK_MS });
    if (details.failed) {
      const report = await reportOf(simulate, details);
      throw new Error(
        `${report}\n\nTo replay it: npm run test:long -- --sites none --seed ${seed + round}`,
      );
    }
    onRound?.(totals);
  }
  return totals;
}

/** Some syncs matter only while their file is new. A whole scenario seldom shows that, and takes long. */
function commandsFor(site, commands) {
  if (site.includes("checkpoint-files")) return commands.slice(0, 8);
  if (!site.includes("schemas")) return commands;
  return commands.filter(({ type, aim }) => type === "ambush" && aim.kind === "cdr");
}

/** With the syncs of that call site ignored: which scenario failed, and why. */
export async function catchWithout(simulate, site, { seed, scenariosMax }) {
  // The robot alone has every site, and only Files lead to those of the intents.
  const fitted = scenarios.map((scenario) => {
    const commands = commandsFor(site, scenario.commands);
    return { ...scenario, hasServer: false, hasFiles: site.includes("intents"), commands };
  });
  const property = fc.asyncProperty(fitted, async (scenario) => {
    await simulate(scenario, { ignoredSite: site });
  });
  const options = { seed, numRuns: scenariosMax, unbiased: true, endOnFailure: true };
  const { failed, numRuns, counterexample, errorInstance } = await fc.check(property, options);
  if (!failed) return undefined;
  // It must be the missing sync that fails it.
  await simulate(counterexample[0]);
  return { scenario: numRuns, why: errorInstance.message };
}
