/**
 * `npm run bench -- [NAME…] [--plot]` runs those benchmarks, or all, one after another.
 * `--plot` draws the latest result of every benchmark, and runs none unless they are named.
 * `compare PATH [NAME…]` and `fast-paths [NAME…]` compare builds, and take `--rounds` and `--scale`.
 */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { figureOf, type Result, ratioOf, rounded, takeReported, verdictOf } from "./measure.js";
import { plot } from "./plot.js";
import { pathOf } from "./processes.js";

const NAMES: readonly string[] = [
  "forward",
  "link",
  "postgres",
  "replay",
  "tables",
  "decode",
  "ros1",
  "live",
  "dds",
  "live-rate",
  "live-flash",
  "history",
  "history-size",
  "history-growth",
  "fleet",
  "faults",
  "memory",
  "emit",
  "start",
  "growth",
  "measurements",
  "upload",
  "console",
  "console-page",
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

async function runBesidePeers(names: readonly string[], draws = false): Promise<void> {
  const chosen: readonly string[] = names.length > 0 || draws ? names : NAMES;
  const unknown = chosen.find((name) => !NAMES.includes(name));
  if (unknown) throw new Error(`there is no benchmark "${unknown}", only ${NAMES.join(", ")}`);

  mkdirSync(KEPT, { recursive: true });
  for (const name of chosen) {
    await (await import(`./${name}.js`)).run();
    writeFileSync(`${KEPT}${name}.json`, JSON.stringify(takeReported(), null, 2));
  }
  console.log(`\n${tableOf((draws ? NAMES : chosen).flatMap(keptOf))}`);
  if (draws) writeFileSync(PLOT, plot(NAMES.flatMap(keptOf)));
}

function positive(flag: string, text: string | undefined): number | undefined {
  if (text !== undefined && !(Number(text) > 0)) throw new Error(`${flag} takes a number above 0`);
  return text === undefined ? undefined : Number(text);
}

const { values, positionals } = parseArgs({
  options: { plot: { type: "boolean" }, rounds: { type: "string" }, scale: { type: "string" } },
  allowPositionals: true,
});
const [command, ...rest] = positionals;
if (command === "compare" || command === "fast-paths") {
  const rounds = positive("--rounds", values.rounds);
  const scale = positive("--scale", values.scale) ?? 1;
  await (await import(`./${command}.js`)).run(rest, { rounds, scale });
} else await runBesidePeers(positionals, values.plot);
