/**
 * Injects faults into the odometry of real recordings, and gives the share that the Rules catch and
 * their delay, beside Nav2's progress checker and the variance rule on the same readings.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { systemRuntime } from "../src/actors/runtime.js";
import { parseConfigObject } from "../src/config/parse.js";
import { ConfiguredEngine } from "../src/engine.js";
import { defineSource, type NewRecord } from "../src/index.js";
import { openFleetStore } from "../src/plugins/fleet-store.js";
import { median } from "../src/plugins/rules/cadence.js";
import { headingOf } from "../src/record/reading.js";
import { report } from "./measure.js";
import { inScratch, pathOf } from "./processes.js";

const FOLDER: string = process.env.DC_BENCH_RECORDINGS ?? pathOf("../../shared/recordings");
const FILES = [
  "husky-parking-lot.mcap",
  "jackal-sim.mcap",
  "turtlebot3-roomba-sim.db3",
  "turtlebot3-teleop-sim.mcap",
  "turtlebot3-walker-sim.mcap",
  "wheel-and-stereo-odometry.mcap",
];

const TRIALS = 5;

/** A trial has so many seconds of the recording before its fault, and so many of the fault. */
const BEFORE_S = 10;
const AFTER_S = 16;
const SLACK_S = 2;

interface Sample {
  /** Seconds, of the Record and of its stamp. */
  readonly t: number;
  readonly stamp: number;
  readonly x: number;
  readonly y: number;
  readonly yaw: number;
  readonly speed: number;
}

interface Trial {
  readonly atS: number;
  readonly odometry: readonly Sample[];
  /** A second odometry topic. The peers read only the first. */
  readonly lidar?: readonly Sample[];
  readonly scansUntilS?: number;
}

interface Fault {
  readonly rule: string;
  /** The Rule's own time. */
  readonly limitS: number;
  inject(before: readonly Sample[], after: readonly Sample[], last: Sample): Omit<Trial, "atS">;
}

let seed = 1;

function random(): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}

/** At the last pose, with a tremor of a centimetre. */
function standing(after: readonly Sample[], { x, y, yaw }: Sample): Sample[] {
  return after.map(({ t, stamp }) => ({
    t,
    stamp,
    x: x + random() / 100,
    y: y + random() / 100,
    yaw,
    speed: 0,
  }));
}

const FAULTS: Readonly<Record<string, Fault>> = {
  wedged: {
    rule: "stuck_robot",
    limitS: 10,
    inject: (before, after, last) => ({ odometry: [...before, ...standing(after, last)] }),
  },
  "wheels spinning": {
    rule: "stuck_robot",
    limitS: 10,
    inject: (before, after, last) => ({
      odometry: [...before, ...after],
      lidar: [...before, ...standing(after, last)],
    }),
  },
  dropout: { rule: "silent_robot", limitS: 5, inject: (before) => ({ odometry: before }) },
  "frozen driver": {
    rule: "frozen_odometry",
    limitS: 5,
    inject: (before, after, last) => ({
      odometry: [...before, ...after.map(({ t }) => ({ ...last, t }))],
    }),
  },
  "jump of 1 m": {
    rule: "pose_jump",
    limitS: 0,
    inject: (before, after) => ({
      odometry: [...before, ...after.map((one) => ({ ...one, x: one.x + 1 }))],
    }),
  },
  "dead sensor": {
    rule: "topic_rate",
    limitS: 5,
    inject: (before, after, last) => ({ odometry: [...before, ...after], scansUntilS: last.t }),
  },
};

async function runEngine(
  config: object,
  watch?: (engine: ConfiguredEngine) => void,
): Promise<void> {
  const ignore = (): void => undefined;
  const log = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => log };
  const engine = new ConfiguredEngine(await parseConfigObject(config), await systemRuntime(log));
  watch?.(engine);
  await engine.start();
  await engine.finished().finally(() => engine.stop());
}

type Vector = Record<"x" | "y" | "z" | "w", number>;

interface Odometry {
  readonly header: { readonly stamp: { readonly sec: number; readonly nanosec: number } };
  readonly pose: { readonly pose: { readonly position: Vector; readonly orientation: Vector } };
  readonly twist?: { readonly twist: { readonly linear: Vector } };
}

/** The recording's first Odometry topic. */
async function samplesOf(path: string): Promise<Sample[]> {
  const samples: Sample[] = [];
  let first: string | undefined;
  const sources = [{ id: "bag", kind: "mcap", config: { paths: [path] } }];
  await inScratch((dir) =>
    runEngine({ shipper: { data_dir: dir }, sources }, (engine) =>
      engine.records("/**odom**").subscribe(({ topic, time, data }) => {
        const { header, pose, twist } = data as Odometry;
        if (!twist || !pose || topic !== (first ?? topic)) return;
        first = topic;
        const { position, orientation: turn } = pose.pose;
        const { x, y } = twist.twist.linear;
        const stamp = header.stamp.sec + header.stamp.nanosec / 1e9;
        const yaw = headingOf(turn.x, turn.y, turn.z, turn.w);
        samples.push({
          t: Number(time) / 1e9,
          stamp,
          x: position.x,
          y: position.y,
          yaw,
          speed: Math.hypot(x, y),
        });
      }),
    ),
  );
  return samples;
}

/** A fault at a random time at which the robot drives. */
function trialOf(samples: readonly Sample[], fault: Fault): Trial | undefined {
  const [startS = 0, endS = 0] = [samples[0]?.t, samples.at(-1)?.t];
  const fit = samples.filter(
    ({ t, speed }) => speed > 0.05 && t > startS + BEFORE_S && t < endS - AFTER_S,
  );
  const last = fit[Math.floor(random() * fit.length)];
  if (!last) return undefined;
  const between = (fromS: number, toS: number): Sample[] =>
    samples.filter(({ t }) => t > fromS && t <= toS);
  return {
    atS: last.t,
    ...fault.inject(between(last.t - BEFORE_S, last.t), between(last.t, last.t + AFTER_S), last),
  };
}

function recordsOf({ atS, odometry, lidar = [], scansUntilS = Infinity }: Trial): NewRecord[] {
  const at = (t: number): bigint => BigInt(Math.round(t * 1e6)) * 1000n;
  const odometryOn =
    (topic: string) =>
    ({ t, stamp, x, y, yaw, speed }: Sample): NewRecord => {
      const pose = {
        position: { x, y, z: 0 },
        orientation: { x: 0, y: 0, z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) },
      };
      return {
        topic,
        time: at(t),
        data: { header: { stamp }, pose: { pose }, twist: { twist: { linear: { x: speed } } } },
      };
    };
  // The recordings' own commands and scans are replaced by steady ones at 10 Hz.
  const times = Array.from(
    { length: 10 * (BEFORE_S + AFTER_S) },
    (_, n) => atS - BEFORE_S + n / 10,
  );
  const command = { linear: { x: 0.3, y: 0, z: 0 }, angular: { x: 0, y: 0, z: 0 } };
  return [
    ...odometry.map(odometryOn("/odom")),
    ...lidar.map(odometryOn("/odom_lidar")),
    ...times.map((t) => ({ topic: "/cmd_vel", time: at(t), data: command })),
    ...times
      .filter((t) => t <= scansUntilS)
      .map((t) => ({ topic: "/scan", time: at(t), data: {} })),
  ].sort((a, b) => Number((a.time as bigint) - (b.time as bigint)));
}

/** The times at which each detector raises an alarm. */
interface Alarms {
  readonly ours: readonly number[];
  readonly oursOfAnyRule: readonly number[];
  readonly variance: readonly number[];
  readonly nav2: readonly number[];
}

/** SimpleProgressChecker at its defaults: 0.5 m in 10 s. The controller asks it at 20 Hz, with the last pose. */
function nav2Alarms({ atS, odometry }: Trial): number[] {
  const alarms: number[] = [];
  let [index, baseline, sinceS] = [0, odometry[0] as Sample, atS - BEFORE_S];
  for (let t = sinceS; t < atS + AFTER_S; t += 0.05) {
    while ((odometry[index + 1]?.t ?? Infinity) <= t) index++;
    const pose = odometry[index] as Sample;
    const hasMoved = Math.hypot(pose.x - baseline.x, pose.y - baseline.y) > 0.5;
    if (!hasMoved && t - sinceS <= 10) continue;
    if (!hasMoved) alarms.push(t);
    [baseline, sinceS] = [pose, t];
  }
  return alarms;
}

function alarmsOf(trial: Trial, { rule }: Fault): Promise<Alarms> {
  const records = recordsOf(trial);
  const injected = defineSource({
    kind: "injected",
    create: () => ({
      recorded: true,
      async *read() {
        for (let start = 0; start < records.length; start += 500)
          yield { records: records.slice(start, start + 500) };
      },
    }),
  });
  const kinds = [
    "stuck_robot",
    "silent_robot",
    "velocity_spike",
    "pose_jump",
    "frozen_odometry",
    "topic_rate",
    "stuck_variance",
  ];
  return inScratch(async (dataDir) => {
    await runEngine({
      ...{ origin: "r1", shipper: { data_dir: dataDir }, plugins: [injected] },
      sources: [{ id: "injected", kind: "injected" }],
      rules: kinds.map((kind) => ({ id: kind, kind })),
    });
    const store = await openFleetStore({ dataDir, visitor: true });
    const alerts = (await store.alerts().finally(() => store.close())).reverse();
    const times = (isWanted: (type: string) => boolean): number[] =>
      alerts
        .filter(({ alert_type }) => isWanted(alert_type))
        .map(({ created_at }) => Date.parse(created_at) / 1000);
    return {
      ours: times((type) => type.startsWith(rule)),
      oursOfAnyRule: times((type) => type !== "stuck_variance"),
      variance: times((type) => type === "stuck_variance"),
      nav2: nav2Alarms(trial),
    };
  });
}

export async function run(): Promise<void> {
  const paths = FILES.map((name) => join(FOLDER, name)).filter(existsSync);
  if (paths.length === 0)
    throw new Error(`${FOLDER} has none of the recordings; set DC_BENCH_RECORDINGS`);
  const recordings: Sample[][] = [];
  for (const path of paths) recordings.push(await samplesOf(path));
  const early = { oursOfAnyRule: 0, nav2: 0, variance: 0, trials: 0 };
  for (const [name, fault] of Object.entries(FAULTS)) {
    const trials = recordings.flatMap((samples) =>
      Array.from({ length: TRIALS }, () => trialOf(samples, fault) ?? []).flat(),
    );
    const delays = { ours: [] as number[], nav2: [] as number[], variance: [] as number[] };
    for (const trial of trials) {
      const alarms = await alarmsOf(trial, fault);
      for (const side of ["ours", "nav2", "variance"] as const) {
        const first = alarms[side].find((t) => t >= trial.atS);
        if (first !== undefined) delays[side].push(first - trial.atS);
      }
      for (const side of ["oursOfAnyRule", "nav2", "variance"] as const)
        early[side] += alarms[side].filter((t) => t < trial.atS).length;
      early.trials++;
    }
    const text = (all: readonly number[]): string =>
      `${all.length}/${trials.length}${all.length > 0 ? `, median ${median(all).toFixed(1)} s, at most ${Math.max(...all).toFixed(1)} s` : ""}`;
    const inTime = delays.ours.filter((delay) => delay <= fault.limitS + SLACK_S).length;
    report({
      job: `Caught in time: ${name}`,
      unit: "faults",
      ours: { name: fault.rule, median: inTime, spread: 0 },
      peer: { name: "injected", median: trials.length, spread: 0 },
      ratio: "ours/peer",
      target: { atLeast: 1 },
      note: `ours ${text(delays.ours)}; Nav2 ${text(delays.nav2)}; variance ${text(delays.variance)}`,
    });
  }
  console.log(
    `Alarms before the fault, in ${early.trials * BEFORE_S} s: ours ${early.oursOfAnyRule}, Nav2 ${early.nav2}, variance ${early.variance}`,
  );
}
