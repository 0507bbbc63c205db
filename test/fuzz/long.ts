/**
 * The long run: `npm run test:fuzz -- [--minutes 10] [--seed N] [TARGET…]`.
 * `--seed N --input N TARGET` runs the input of one finding again.
 */
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { Fuzzer } from "./fuzzer.js";
import { TARGETS } from "./targets.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    minutes: { type: "string", default: "10" },
    seed: { type: "string", default: String(randomInt(2 ** 31)) },
    input: { type: "string" },
  },
});
const names = positionals.length > 0 ? positionals : Object.keys(TARGETS);
if (!names.every((name) => Object.hasOwn(TARGETS, name))) {
  throw new Error(`the targets are ${Object.keys(TARGETS).join(", ")}`);
}
const seed = Number(values.seed);
const endMs = performance.now() + Number(values.minutes) * 60_000;
const totals = Object.fromEntries(
  names.map((name) => [name, { inputs: 0, accepted: 0, found: 0 }]),
);
const shown = new Set<string>();
const fuzzer = new Fuzzer();

async function runRound(target: string) {
  const total = totals[target];
  const from = Number(values.input ?? total.inputs);
  const to = from + (values.input ? 1 : TARGETS[target].inputs);
  const { accepted, findings } = await fuzzer.run({ target, seed, from, to });
  total.inputs += to - from;
  total.accepted += accepted;
  total.found += findings.length;
  for (const { input, error } of findings) {
    const kind = `${target} ${error
      .split("\n")[0]
      .replace(/\d+|".*"/g, "")
      .slice(0, 100)}`;
    if (!shown.has(kind)) console.log(`--seed ${seed} --input ${input} ${target}\n${error}\n`);
    shown.add(kind);
  }
}

do for (const target of names) await runRound(target);
while (!values.input && performance.now() < endMs);
await fuzzer.close();
console.table(totals);
const sumOf = (key) => Object.values(totals).reduce((sum, total) => sum + total[key], 0);
console.log(`${sumOf("inputs")} inputs from the seed ${seed}, ${sumOf("found")} findings`);
process.exitCode = sumOf("found") > 0 ? 1 : 0;
