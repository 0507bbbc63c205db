/** `fast-paths [NAME…]`: this checkout beside builds of it in which one fast path is turned off. */
import { execFileSync } from "node:child_process";
import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { type Build, checkNames, compareBuilds, type Size } from "./compare.js";
import { inScratch, pathOf } from "./processes.js";
import type { WorkloadName } from "./workloads.js";

/** A fast path has to gain a tenth. */
const COST_MIN = 1.1;

/** Together they take about eight minutes. */
const ROUNDS = { forward: 5, replay: 6, live: 3, fleet: 3, measurements: 1 };

/** The pattern must match exactly once in all of `src/`. */
type Patch = readonly [pattern: RegExp, replacement: string];

interface Variant {
  readonly name: string;
  readonly patches: readonly Patch[];
  readonly workloads: readonly (keyof typeof ROUNDS & WorkloadName)[];
}

const withoutFlag = (flag: string): Patch => [
  new RegExp(`setFlagsFromString\\(.--${flag}.*\\)`),
  "void 0",
];
const YOUNG: Patch = withoutFlag("semi-space-growth-factor");
const SCAVENGE: Patch = withoutFlag("no-parallel-scavenge");
const OLD: Patch = withoutFlag("heap-growing-percent");
const COMPACTION: Patch = [/setFlagsFromString\("--optimize-for-size"\)/, "void 0"];
const INLINING: Patch = withoutFlag("max-inlined");

const threadAfter = (rows: number): Patch => [/(const BACKLOG_ROWS\b.*= ).*;/, `$1${rows};`];

const FAST_PATHS: Readonly<Record<string, readonly Variant[]>> = {
  templates: [
    {
      name: "no MessagePack templates",
      patches: [
        [/this\.#templates\.candidateFor\(.*\)/, "undefined"],
        [/this\.#templates\.recordMiss\(.*\)/, "void 0"],
      ],
      workloads: ["forward"],
    },
  ],
  scanner: [
    {
      name: "no reading scanner",
      patches: [[/ scan\(bytes: Uint8Array\): boolean \{/, "$& return false;"]],
      workloads: ["fleet"],
    },
  ],
  heap: [
    {
      name: "no V8 flags",
      patches: [YOUNG, SCAVENGE, OLD, COMPACTION, INLINING],
      workloads: ["forward", "replay", "live", "fleet", "measurements"],
    },
    { name: "no --semi-space-growth-factor", patches: [YOUNG], workloads: ["forward", "live"] },
    { name: "no --no-parallel-scavenge", patches: [SCAVENGE], workloads: ["forward", "live"] },
    { name: "no --heap-growing-percent", patches: [OLD], workloads: ["forward", "live"] },
    {
      name: "the usual limits under a flood",
      patches: [[/withinMs: 2000 \}/, "withinMs: 0 }"]],
      workloads: ["forward", "replay"],
    },
    {
      name: "the small heap for Kafka too",
      patches: [
        [/(kind === "kafka_readings"\)\)\s+)limitOldGeneration\(100\)/, "$1keepHeapSmall()"],
      ],
      workloads: ["fleet"],
    },
  ],
  "sqlite-thread": [
    { name: "SQLite's thread never on", patches: [threadAfter(Infinity)], workloads: ["replay"] },
    { name: "SQLite's thread always on", patches: [threadAfter(0)], workloads: ["live"] },
  ],
};

/** Bundles the CLI from a patched copy of `src/`. */
function buildVariant({ name, patches }: Variant, parent: string): Build {
  const path = mkdtempSync(join(parent, "variant-"));
  for (const part of ["src", "package.json", "tsconfig.json"]) {
    cpSync(pathOf(`../${part}`), join(path, part), { recursive: true });
  }
  symlinkSync(pathOf("../node_modules"), join(path, "node_modules"));
  const files = readdirSync(join(path, "src"), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .map((file) => join(path, "src", file));
  for (const [pattern, replacement] of patches) {
    const [file, ...others] = files.flatMap((file) =>
      Array.from(readFileSync(file, "utf8").matchAll(new RegExp(pattern, "g")), () => file),
    );
    if (!file || others.length > 0) throw new Error(`${name}: ${pattern} must match once in src/`);
    writeFileSync(file, readFileSync(file, "utf8").replace(pattern, replacement));
  }
  const args = [...process.execArgv, pathOf("../scripts/bundle-cli.ts")];
  execFileSync(process.execPath, args, { cwd: path, stdio: "inherit" });
  return { name, path };
}

export function run(names: string[], { rounds, scale }: Size): Promise<void> {
  const known = [...Object.keys(FAST_PATHS), ...Object.keys(ROUNDS)];
  checkNames(names, known);
  // A name selects a fast path or a workload. With none of one kind, all of that kind are selected.
  const selected = <Name extends string>(all: Name[]): Name[] =>
    all.some((name) => names.includes(name)) ? all.filter((name) => names.includes(name)) : all;
  const workloads = selected(Object.keys(ROUNDS) as (keyof typeof ROUNDS)[]);
  const variants = selected(Object.keys(FAST_PATHS))
    .flatMap((name) => FAST_PATHS[name] ?? [])
    .filter((variant) => variant.workloads.some((workload) => workloads.includes(workload)));
  return inScratch(async (dir) => {
    const built = variants.map((variant) => ({ ...variant, ...buildVariant(variant, dir) }));
    const own = { name: "as built", path: pathOf("..") };
    const measure = async (workload: keyof typeof ROUNDS): Promise<void> => {
      const others = built.filter((variant) => variant.workloads.includes(workload));
      if (others.length === 0 || !workloads.includes(workload)) return;
      const count = workload === "measurements" ? 1 : (rounds ?? ROUNDS[workload]);
      await compareBuilds(workload, [own, ...others], { rounds: count, scale }, COST_MIN);
    };
    // The Measurements need minutes and hardly any CPU, so their one round runs beside the rest.
    const background = measure("measurements");
    for (const workload of workloads) if (workload !== "measurements") await measure(workload);
    await background;
  });
}
