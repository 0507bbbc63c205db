import { Subject } from "rxjs";
import { Supervisor } from "../../src/actors/supervisor.js";
import { Notifier } from "../../src/support/notifier.js";
import { MemoryDisk } from "../support/memory-disk.js";
import { diskOf } from "./process-disk.js";

const TODAY_MS = Date.UTC(2026, 0);

/** A trap whose call has not come after so many others springs at the next. */
const PATIENCE_CALLS = 70;

/** One run of an engine's process, from its start to its death. */
class Life {
  isDead = false;
  /** `starting`, `ready` or `stopping`. */
  phase = "starting";
  sockets = new Set();
  /** The batches that the live Source has yet to give. */
  sensed = [];
  sensing = new Notifier();

  constructor(host) {
    const { world } = host;
    const { timeline } = world;
    Object.assign(this, { host, world, timeline });
    const note = (_, message) => world.logged(host, message);
    const log = { debug() {}, info() {}, warn: note, error: note, child: () => log };
    const clock = {
      wallNs: () => host.wallNs(),
      monotonicMs: () => timeline.nowMs - host.bootedMs,
      // As in Node, no timer is shorter than a millisecond.
      setTimeout: (callback, delayMs) => timeline.after(Math.max(delayMs, 1), this, callback),
      clearTimeout: (timer) => timeline.cancel(timer),
    };
    const random = { fraction: timeline.random, epoch: () => `e${world.epochs++}` };
    this.disk = diskOf(this);
    const runtime = { disk: this.disk, clock, random, log, bootId: `boot${host.boots}` };
    this.supervisor = new Supervisor({ config: host.config, runtime, observer: new Subject() });
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.timeline.after(delayMs, this, resolve));
  }
}

/** A machine with a disk and a clock, whose engine is started again whenever it has ended. */
export class Host {
  disk = new MemoryDisk();
  /** Each springs at a disk call of its kind, once `skip` of those have passed. Then the next. */
  traps = [];
  /** For files and the log together. Others may fill the disk. */
  capacity = Number.POSITIVE_INFINITY;
  /** The dead letters. SQLite is trusted to keep what it has committed. */
  database;
  life;
  boots = 0;
  bootedMs = 0;
  wallOffsetMs = TODAY_MS;
  #failing = { code: undefined, calls: 0, folder: "" };
  #callsWaited = 0;
  #readHasFailed = false;
  #waiting = [];

  constructor(world, name, config) {
    Object.assign(this, { world, name, config, timeline: world.timeline });
    this.dir = config.shipper.data_dir;
    this.disk.random = this.timeline.random;
    this.#startSoon();
  }

  get isReady() {
    return this.life?.phase === "ready";
  }

  wallNs() {
    return BigInt(Math.floor(Math.max(this.wallOffsetMs + this.timeline.nowMs, 0) * 1000)) * 1000n;
  }

  jumpClock(to) {
    const offsets = { 1970: -this.timeline.nowMs, back: this.wallOffsetMs - 3_600_000 };
    this.wallOffsetMs = offsets[to] ?? TODAY_MS;
  }

  freeBytes() {
    if (this.capacity === Number.POSITIVE_INFINITY) return this.capacity;
    let free = this.capacity;
    for (const file of this.disk.entries.values()) free -= file.bytes.length;
    return free;
  }

  /** Runs the action in the engine's process, as soon as one is ready. */
  whenReady(action) {
    this.#waiting.push(action);
    if (this.isReady) this.timeline.after(0, this.life, () => this.#serve());
  }

  /** The error of a disk call that is due now, if any. The process may be dead afterwards. */
  faultAt(kind, path) {
    const [trap] = this.traps;
    if (trap && this.#springs(trap, kind, path)) {
      this.traps.shift();
      this.#callsWaited = 0;
      if (trap.effect.startsWith("E")) this.#failing = { ...trap, code: trap.effect };
      else this.end(trap.effect);
    }
    const failing = this.#failing;
    const code = path.includes(failing.folder) && failing.calls-- > 0 ? failing.code : undefined;
    if (code) this.world.trace?.(`${this.name} ${code} at ${kind}`);
    if (kind !== "read") return code;
    // A sector that never reads again is damage, which is counted and cannot be prevented.
    if (this.#readHasFailed || code !== "EIO") return undefined;
    this.#readHasFailed = true;
    return code;
  }

  #springs(trap, kind, path) {
    if (++this.#callsWaited > PATIENCE_CALLS) return true;
    if (trap.at === "any" || (trap.at === "work" && this.isReady)) return trap.skip-- <= 0;
    // The rarer calls are aimed at, by their kind and their folder.
    if (trap.at !== kind || !path.includes(trap.folder)) return false;
    trap.skip -= 4;
    return trap.skip < 0;
  }

  heal() {
    this.traps = [];
    this.#failing.calls = 0;
    this.capacity = Number.POSITIVE_INFINITY;
  }

  /** A `cut` of the power, a `kill`, which spares the page cache, or an orderly `stop`. */
  end(how) {
    const { life, timeline, world } = this;
    if (!life) return;
    world.trace?.(`${this.name} ${how}`);
    if (how === "stop") return this.#stop(life);
    world.crashes[how]++;
    if (life.phase === "starting") world.crashes.inRecovery++;
    if (how === "cut") {
      for (const socket of life.sockets) socket.isMute = true;
      this.disk = Object.assign(this.disk.cutPower(timeline.random), { random: timeline.random });
      this.boots++;
      this.bootedMs = timeline.nowMs;
    } else if (timeline.random() < 0.2) this.disk.evictCache();
    this.#bury(life);
  }

  #stop(life) {
    if (life.phase !== "ready") return;
    life.phase = "stopping";
    const exit = () => this.#bury(life);
    this.timeline.after(0, life, () => life.supervisor.stop().then(exit, exit));
  }

  #bury(life) {
    life.isDead = true;
    for (const socket of life.sockets) socket.destroy();
    this.timeline.forget(life);
    this.life = undefined;
    this.#startSoon();
  }

  #startSoon() {
    this.timeline.after(1, undefined, () => {
      const life = new Life(this);
      this.life = life;
      this.#readHasFailed = false;
      const ready = () => {
        life.phase = "ready";
        this.#serve();
      };
      const failed = (error) => {
        this.world.logged(this, `cannot start: ${error.message}`);
        return life.sleep(200).then(() => this.#bury(life));
      };
      this.timeline.after(0, life, () => life.supervisor.start().then(ready, failed));
    });
  }

  #serve() {
    if (this.isReady) for (const action of this.#waiting.splice(0)) action(this.life);
  }
}
