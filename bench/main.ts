/**
 * `npm run bench -- [NAME…] [--plot]` runs those benchmarks, or all, one after another.
 * `--plot` draws the latest result of every benchmark, and runs none unless they are named.
 */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { figureOf, type Result, ratioOf, rounded, takeReported, verdictOf } from "./measure.js";
import { plot } from "./plot.js";
import { pathOf } from "./processes.js";

const NAMES: readonly string[] = [
  "forward",
  "postgres",
  "replay",
  "decode",
  "live",
  "live-rate",
  "live-flash",
  "fleet",
  "memory",
  "emit",
  "start",
  "growth",
  "measurements",
  "upload",
  "console",
];

const KEPT: string = pathOf("results/");
const PLOT: string = pathOf("../docs/images/performance.svg");

function keptOf(name: string): Result[] {
  const path = `${KEPT}${name}.json`;
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : [];
}

function tableOf(results: readonly Result[]): string {
  const rows = results.map((result) => {
    const { job, ours, peer, unit } = result;
    const ratio = rounded(ratioOf(result));
    return [job, figureOf(ours, unit), figureOf(peer, unit), ratio, verdictOf(result)];
  });
  const head = ["Job", "Measured", "Beside", "Ratio", "Target"];
  return [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
}

const { values, positionals } = parseArgs({
  options: { plot: { type: "boolean" } },
  allowPositionals: true,
});
const chosen: readonly string[] = positionals.length > 0 || values.plot ? positionals : NAMES;
const unknown = chosen.find((name) => !NAMES.includes(name));
if (unknown) throw new Error(`there is no benchmark "${unknown}", only ${NAMES.join(", ")}`);

mkdirSync(KEPT, { recursive: true });
for (const name of chosen) {
  await (await import(`./${name}.js`)).run();
  writeFileSync(`${KEPT}${name}.json`, JSON.stringify(takeReported(), null, 2));
}
console.log(`\n${tableOf((values.plot ? NAMES : chosen).flatMap(keptOf))}`);
if (values.plot) writeFileSync(PLOT, plot(NAMES.flatMap(keptOf)));
