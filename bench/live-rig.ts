/** A Zenoh router on loopback, and the programs around it. Linux only. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { CLI, freePort, inScratch, pathOf, peerPython } from "./processes.js";
import { withStore } from "./replay-rows.js";

const TOPICS: readonly object[] = [
  { name: "/imu", type: "sensor_msgs/msg/Imu" },
  { name: "/joint_states", type: "sensor_msgs/msg/JointState" },
  { name: "/tf", type: "tf2_msgs/msg/TFMessage" },
];

/** How many batches Zenoh queues for a link before it drops: by default, and at most. */
export const QUEUE_BATCHES = { usual: 2, most: 16 } as const;

export interface Started {
  readonly child: ChildProcessWithoutNullStreams;
  /** Resolves with the end of standard output. */
  readonly ended: Promise<string>;
}

export interface Subscriber extends Started {
  readonly name: string;
  readonly store: string;
}

export class Rig {
  readonly dir: string;
  readonly #port: number;
  readonly #env: NodeJS.ProcessEnv;
  readonly #python: string = peerPython();
  readonly #started: Started[] = [];

  private constructor(dir: string, port: number, queueBatches: number) {
    this.dir = dir;
    this.#port = port;
    this.#env = { ...process.env, ZENOH_QUEUE_BATCHES: `${queueBatches}` };
  }

  static use<Result>(
    work: (rig: Rig) => Promise<Result>,
    queueBatches: number = QUEUE_BATCHES.usual,
  ): Promise<Result> {
    return inScratch(async (dir) => {
      const rig = new Rig(dir, await freePort(), queueBatches);
      try {
        const router = [pathOf("../scripts/zenoh-router.py"), `${rig.#port}`];
        await rig.#start(rig.#python, router, "router ready");
        return await work(rig);
      } finally {
        await Promise.all(rig.#started.map((started) => stop(started, "SIGKILL")));
      }
    });
  }

  /** Its data folder is `name`, and all its settings are the defaults. */
  async engine(name: string, kind = "sqlite", cli = CLI): Promise<Subscriber> {
    const source = { endpoint: `tcp/127.0.0.1:${this.#port}`, topics: TOPICS };
    const config = {
      shipper: { data_dir: name },
      sources: [{ id: "robot", kind: "ros2_live", config: source }],
      destinations: [{ id: "local", kind, inputs: ["/**"] }],
    };
    const file = join(this.dir, `${name}.yaml`);
    writeFileSync(file, JSON.stringify(config));
    const started = await this.#start(process.execPath, [cli, "run", file], "subscribed at");
    return { ...started, name: "dc-engine", store: join(this.dir, name, "dc.sqlite") };
  }

  /** A command of ours that takes `--endpoint`. Without `readyText`, it is not waited for. */
  command(args: readonly string[], readyText?: string): Promise<Started> {
    const all = [CLI, ...args, "--endpoint", `tcp/127.0.0.1:${this.#port}`];
    return this.#start(process.execPath, all, readyText);
  }

  async rival(name: string): Promise<Subscriber> {
    const store = join(this.dir, `${name}.sqlite`);
    return { ...(await this.python("store", store, "subscribed at")), name: "Python", store };
  }

  python(mode: string, argument: string | number, readyText = "publishing"): Promise<Started> {
    const args = [pathOf("live.py"), mode, `${this.#port}`, `${argument}`];
    return this.#start(this.#python, args, readyText);
  }

  #start(program: string, args: string[], readyText?: string): Promise<Started> {
    return new Promise((resolve, reject) => {
      const child = spawn(program, args, { env: this.#env });
      const output = { stdout: "", stderr: "" };
      const started = { child, ended: once(child, "close").then(() => output.stdout) };
      this.#started.push(started);
      if (readyText === undefined) resolve(started);
      const endedEarly = (): void => reject(new Error(`${program} ended early: ${output.stderr}`));
      started.ended.then(endedEarly, reject);
      for (const name of ["stdout", "stderr"] as const) {
        child[name].on("data", (bytes) => {
          const text = output[name] + bytes;
          if (readyText !== undefined && text.includes(readyText)) resolve(started);
          output[name] = text.slice(-4096);
        });
      }
    });
  }
}

export function stop(
  { child, ended }: Started,
  signal: NodeJS.Signals = "SIGINT",
): Promise<string> {
  child.kill(signal);
  return ended;
}

/** The numbers that a publisher prints as it ends. */
export async function totalsOf({ ended }: Started): Promise<number[]> {
  return ((await ended).trim().split("\n").at(-1) ?? "").split(" ").map(Number);
}

/** Unlike a count, it takes no time from the subscriber. */
function storedBy({ store }: Subscriber): number {
  const sql = "SELECT max(rowid) FROM _dc_ordered";
  return withStore(store, (database) => Number(database.prepare(sql).pluck().get()));
}

/** Resolves with its rows, once it has that many or has got none for 5 s. */
export async function caughtUp(subscriber: Subscriber, rows: number): Promise<number> {
  for (let [stored, quiet] = [storedBy(subscriber), 0]; ; ) {
    if (stored >= rows || quiet === 50) return stored;
    await delay(100);
    const now = storedBy(subscriber);
    [stored, quiet] = [now, now > stored ? 0 : quiet + 1];
  }
}
