/** The benchmarks' workloads in short rounds, without their peers, for any build. Linux only. */
import { type ChildProcess, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import * as forward from "./forward.js";
import { caughtUp, Rig, stop, totalsOf } from "./live-rig.js";
import { WARM_SECONDS, writeConfig } from "./measurements.js";
import {
  cliOf,
  cpuSecondsOf,
  inScratch,
  mebibytesOf,
  pathOf,
  peerPython,
  rowsIn,
  timed,
} from "./processes.js";
import { joinParts, MESSAGES } from "./replay.js";
import { checkLines } from "./running.js";
import { framesOf } from "./sender.js";

/** By unit, the headline first. A unit that ends in "/s" is a rate, and any other is a cost. */
export type Figures = Readonly<Record<string, number>>;

/** Measures each of the builds once, and gives their figures in the same order. */
export type Round = (builds: readonly string[]) => Promise<Figures[]>;

/** Prepares the input, whose usual size is multiplied by `scale`, and lets `use` run rounds. */
export type Workload = (scale: number, use: (round: Round) => Promise<void>) => Promise<void>;

const LIVE_WARM_SECONDS = 10;
const LIVE_SECONDS = 20;
const FLEET_STEPS = 400;
const EMIT_WARM_RECORDS = 5000;
const EMIT_RECORDS = 2000;

function inTurn(measure: (build: string) => Promise<Figures>): Round {
  return async (builds) => {
    const figures: Figures[] = [];
    for (const build of builds) figures.push(await measure(build));
    return figures;
  };
}

/** Light loads run on all builds at once, so each build meets the same noise. */
async function usageOf(children: readonly ChildProcess[], seconds: number): Promise<Figures[]> {
  const [beganMs, before] = [performance.now(), children.map(cpuSecondsOf)];
  await delay(seconds * 1000);
  const elapsed = (performance.now() - beganMs) / 1000;
  return children.map((child, at) => ({
    "% of a core": (100 * (cpuSecondsOf(child) - (before[at] as number))) / elapsed,
    MiB: mebibytesOf(child, "VmHWM"),
  }));
}

function forwardWorkload(index: number, records: number): Workload {
  const load = forward.LOADS[index] as forward.Load;
  return (scale, use) => {
    const frames = framesOf(Math.ceil((records * scale) / 1000) * 1000, load.perFrame);
    return use(
      inTurn(async (build) => {
        const round = await forward.round(forward.engine(cliOf(build)), load, frames);
        const { perSecond, perCpuSecond, mebibytes } = round;
        return { "Records/s": perSecond, "CPU µs a Record": 1e6 / perCpuSecond, MiB: mebibytes };
      }),
    );
  };
}

const replay: Workload = (scale, use) =>
  inScratch((inputDir) => {
    const messages = Math.ceil(MESSAGES * scale);
    const recording = joinParts(peerPython(), join(inputDir, "joined.mcap"), messages);
    const measure = async (build: string, dir: string): Promise<Figures> => {
      const args = [cliOf(build), "replay", recording, "--data-dir", dir];
      const { seconds, cpuSeconds, peakMebibytes } = await timed(process.execPath, args);
      const rows = rowsIn(join(dir, "dc.sqlite"));
      if (rows !== messages) throw new Error(`${build} stored ${rows} of ${messages} messages`);
      return { s: seconds, "CPU s": cpuSeconds, MiB: peakMebibytes };
    };
    return use(inTurn((build) => inScratch((dir) => measure(build, dir))));
  });

const live: Workload = (scale, use) =>
  use((builds) =>
    Rig.use(async (rig) => {
      const engines = [];
      for (const build of builds) {
        engines.push(await rig.engine(`engine-${engines.length}`, "sqlite", cliOf(build)));
      }
      const seconds = Math.ceil((LIVE_WARM_SECONDS + LIVE_SECONDS) * scale);
      const publisher = await rig.python("mix", seconds);
      await delay(LIVE_WARM_SECONDS * scale * 1000);
      const children = engines.map(({ child }) => child);
      const figures = await usageOf(children, LIVE_SECONDS * scale);
      const [published = 0] = await totalsOf(publisher);
      for (const [at, engine] of engines.entries()) {
        const stored = await caughtUp(engine, published);
        // One loss in a thousand does not change the figure, and is no reason to end a long run.
        const loss = `${builds[at]} stored ${stored} of ${published} messages`;
        if (stored < 0.999 * published) throw new Error(loss);
        if (stored !== published) console.warn(loss);
        await stop(engine);
      }
      return figures;
    }),
  );

const fleet: Workload = async (scale, use) => {
  // Importing these starts the servers.
  const { drain, engine, fill, withTopic } = await import("./fleet.js");
  const { Site } = await import("./fleet-servers.js");
  await withTopic(async (admin, topic) => {
    const total = await fill(admin, topic, Math.ceil(FLEET_STEPS * scale));
    const round = inTurn(async (build) => {
      const { microseconds, mebibytes } = await Site.using(topic, (site) =>
        drain(admin, site, engine(cliOf(build)), { total }),
      );
      return { "CPU µs a reading": microseconds, MiB: mebibytes };
    });
    await use(round);
  });
};

/** One build's library, in a process of its own that lasts through all rounds. */
class Emitter {
  readonly #dir: string;
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;
  readonly ready: Promise<unknown>;
  #records = 0;

  constructor(build: string, dir: string) {
    this.#dir = dir;
    this.#child = fork(pathOf("emit-process.ts"), [build, dir]);
    this.#exited = once(this.#child, "exit");
    this.ready = this.#answer();
  }

  emit(records: number): Promise<Figures> {
    this.#records += records;
    this.#child.send(records);
    return this.#answer();
  }

  async stop(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    await this.#exited;
  }

  check(): Promise<void> {
    return checkLines(join(this.#dir, "out.jsonl"), this.#records);
  }

  async #answer(): Promise<Figures> {
    const answer = await Promise.race([once(this.#child, "message"), this.#exited.then(() => [])]);
    if (!answer[0]) throw new Error("the emitting process has ended");
    return answer[0];
  }
}

const emit: Workload = (scale, use) =>
  inScratch(async (dir) => {
    const emitters = new Map<string, Emitter>();
    const round = inTurn(async (build) => {
      let emitter = emitters.get(build);
      if (!emitter) {
        emitter = new Emitter(build, mkdtempSync(join(dir, "emitter-")));
        emitters.set(build, emitter);
        await emitter.ready;
        await emitter.emit(Math.ceil(EMIT_WARM_RECORDS * scale));
      }
      return emitter.emit(Math.ceil(EMIT_RECORDS * scale));
    });
    await use(round).finally(() => Promise.all([...emitters.values()].map((one) => one.stop())));
    for (const emitter of emitters.values()) await emitter.check();
  });

const measurements: Workload = (scale, use) =>
  use((builds) =>
    inScratch(async (dir) => {
      const children = builds.map((build) => {
        const args = [cliOf(build), "run", writeConfig(mkdtempSync(join(dir, "engine-")))];
        return spawn(process.execPath, [...args, "--log-level=warn"], { stdio: "inherit" });
      });
      const exits = children.map((child) => once(child, "exit"));
      try {
        await delay(WARM_SECONDS * scale * 500);
        return await usageOf(children, (WARM_SECONDS * scale) / 2);
      } finally {
        for (const child of children) child.kill("SIGKILL");
        await Promise.all(exits);
      }
    }),
  );

export const WORKLOADS = {
  forward: forwardWorkload(0, 400_000),
  "forward-single": forwardWorkload(1, 150_000),
  "forward-senders": forwardWorkload(2, 150_000),
  replay,
  live,
  fleet,
  emit,
  measurements,
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;
