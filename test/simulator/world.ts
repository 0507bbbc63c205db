/** A robot's engine, and perhaps a server's, taken through one scenario. */
import { parseConfigObject } from "../../src/config/parse.js";
import { loadZstd } from "../../src/formats/zstd.js";
import { OLDER_FORWARD } from "../support/older-forward.js";
import { Host } from "./host.js";
import { Model } from "./model.js";
import { Network } from "./network.js";
import { checkAll, checkBalance, checkHistory, checkHolds, checkIsolation } from "./properties.js";
import { Store } from "./store.js";
import { Timeline } from "./timeline.js";
import { Uploads } from "./uploads.js";

/** Virtual. It is many times the longest backoff and timeout. */
const RECOVERY_MS_MAX = 600_000;

const MIN_FREE = 1000;

/** The Uploader is not run, so nothing connects to this. */
const BUCKET = {
  ...{ id: "bucket", kind: "s3", receives: "files", inputs: ["/maps"] },
  config: {
    ...{ bucket: "maps", endpoint: "http://127.0.0.1:9", roots: ["/files"] },
    ...{ access_key_id: "simulated", secret_access_key: "simulated" },
  },
};

function configOf(
  name,
  { hasFiles },
  stores,
  { shipper, sources, plugins = [], more = [], history },
) {
  const own = stores.map(({ id, inputs }) => ({ id, kind: id, inputs }));
  return parseConfigObject({
    ...{ origin: name, sources, history, uploader: { run_uploader: false } },
    shipper: { data_dir: `/${name}/data`, min_free: MIN_FREE, ...shipper },
    plugins: [...stores.map((store) => store.plugin), ...plugins],
    destinations: [...own, ...more, ...(hasFiles ? [BUCKET] : [])],
  });
}

const COMMANDS = {
  emit: (world, load) => world.robot.whenReady((life) => world.model.emit(life, load)),
  sense: (world, load) => world.robot.whenReady((life) => world.model.sense(life, load)),
  feed: (world, load) => world.model.feed(load),
  trap: (_, { traps }, host) => host.traps.push(...traps.map((trap) => ({ ...trap }))),
  end: (_, { how }, host) => host.end(how),
  jump: (_, { to }, host) => host.jumpClock(to),
  mishap: (world, mishap) => world.network.mishaps.push({ ...mishap }),
  ambush(world, { aim, effects, calls, cutAfterMs, storeDownMs }) {
    const { robot, model, timeline } = world;
    robot.whenReady(() => {
      if (storeDownMs > 0) COMMANDS.outage(world, { store: 0, forMs: storeDownMs });
      robot.traps = effects.map((effect, index) => {
        return { ...aim, effect, calls, skip: 0, ...(index > 0 && { at: "any" }) };
      });
      model.feed({ ...aim, count: 2, bytes: 40, isAwaited: true });
      timeline.after(cutAfterMs, undefined, () => robot.end("cut"));
    });
  },
  /** A commit fails until a stop gives it up, and one in another lane follows it. */
  giveUp({ robot, model, timeline }) {
    robot.whenReady((life) => {
      const failing = { effect: "EIO", at: "sync", folder: "log", calls: 1 };
      robot.traps = [
        { ...failing, skip: 0 },
        { effect: "stop", at: "any", skip: 0 },
        { ...failing, skip: 4 },
        { effect: "cut", at: "write", folder: "state", skip: 0 },
      ];
      const emit = (topic) => model.emit(life, { topic, count: 1, bytes: 0 });
      emit("/dc/alerts");
      timeline.after(0.001, life, () => emit("/a"));
    });
  },
  fill({ timeline }, { freeBytes, forMs }, host) {
    host.capacity = 0;
    host.capacity = MIN_FREE + freeBytes - host.freeBytes();
    timeline.after(forMs, undefined, () => Object.assign(host, { capacity: Infinity }));
  },
  outage({ stores, timeline }, { store, forMs }) {
    stores[store % stores.length].downUntilMs = timeline.nowMs + forMs;
  },
  hold: (world, { moves }) =>
    world.robot.whenReady(async ({ supervisor: { shipper } }) => {
      const { ends } = await shipper.ask("holdLog", {
        source: "feed",
        mark: moves ? (world.mark ?? {}) : {},
      });
      world.mark = ends;
    }),
  upload: ({ robot, uploads }) => robot.whenReady((life) => uploads.robot?.takeOne(life)),
};

class World {
  crashes = { cut: 0, kill: 0, inRecovery: 0 };
  /** The call sites of the syncs so far. */
  sites = new Set();
  epochs = 0;
  stores = [];
  hosts = [];
  uploads = {};
  /** The ends of the log at the last `hold`. */
  mark;
  /** The last report that the server has saved. */
  health;
  #failure;
  #lastLogged = "nothing";

  constructor(scenario, { ignoredSite, trace }) {
    Object.assign(this, { scenario, ignoredSite, timeline: new Timeline(scenario.seed) });
    this.trace = trace && ((line) => trace(`${this.timeline.nowMs.toFixed(3)} ${line}`));
    this.network = new Network(this.timeline);
    this.model = new Model(this);
  }

  /** For code that the engine calls, which would take a throw for an outage. */
  fail(message) {
    this.#failure ??= new Error(message);
  }

  logged(host, message) {
    this.#lastLogged = `${host.name}: ${message}`;
    this.trace?.(this.#lastLogged);
    if (message.includes("both checkpoints are lost")) this.fail(this.#lastLogged);
  }

  async build() {
    const { scenario, stores, model } = this;
    const { lanes, compression, window, hasServer } = scenario;
    stores.push(new Store(this, { id: "file", inputs: ["/**"], encodesAhead: true }));
    if (scenario.hasSecondStore) {
      const rejects = ({ n }) => scenario.hasRejects && n % 5 === 2;
      stores.push(
        new Store(this, {
          id: "table",
          inputs: ["/a", "/b"],
          isKeyed: true,
          encodesAhead: true,
          rejects,
        }),
      );
    }
    const config = { compression, window, timeout: "4s" };
    const kind = scenario.isOlderRobot ? OLDER_FORWARD.kind : "forward";
    const own = [
      { id: "alerts", ...lanes.alerts },
      { id: "bulk", topics: ["/b"], ...lanes.bulk },
    ];
    this.robot = await this.#host("robot", stores, {
      shipper: { ...lanes.default, lanes: own },
      sources: ["feed", "sensor"].map((id) => ({ id, kind: id })),
      history: scenario.history,
      plugins: [model.plugin, model.sensor, OLDER_FORWARD],
      more: hasServer ? [{ id: "uplink", kind, inputs: ["/**"], config }] : [],
    });
    if (!hasServer) return;
    stores.push(new Store(this, { id: "central", inputs: ["/**"] }));
    this.server = await this.#host("server", stores.slice(-1), {
      shipper: lanes.server,
      sources: [{ id: "ingest", kind: "forward" }],
    });
  }

  async #host(name, stores, keys) {
    const host = new Host(this, name, await configOf(name, this.scenario, stores, keys));
    this.hosts.push(host);
    if (this.scenario.hasFiles) this.uploads[name] = new Uploads(host);
    return host;
  }

  async #run(forMs, isDone = () => false) {
    await this.timeline.run(forMs, () => this.#failure || isDone());
    if (this.#failure) throw this.#failure;
  }

  /** Undefined when the host's engine does not answer within a second. */
  async #ask(host, question) {
    let answer;
    host.whenReady(async (life) => {
      answer = await question(life.supervisor.shipper, life);
    });
    await this.#run(1000, () => answer);
    return answer;
  }

  async play() {
    for (const command of this.scenario.commands) {
      this.trace?.(JSON.stringify(command));
      COMMANDS[command.type](this, command, this[command.host] ?? this.robot);
      await this.#run(command.pauseMs);
      for (const { isReady, life } of this.hosts) {
        if (!isReady || this.timeline.random() > 0.2) continue;
        checkBalance(await this.#statusOf(life));
      }
    }
  }

  async #statusOf(life) {
    let status;
    this.timeline.after(0, life, () => {
      status = life.supervisor.shipper.shipper.status();
    });
    await this.#run(0, () => status);
    return status ?? { sources: {}, destinations: {} };
  }

  /** The Ledgers, once there is nothing left to do. */
  async #ledgersAtRest() {
    const { hosts, model, robot } = this;
    const ledgers = [];
    for (const host of hosts) if (host.isReady) ledgers.push(await this.#statusOf(host.life));
    if (ledgers.length < hosts.length) return undefined;
    const fed = model.batches.reduce((sum, one) => sum + one.records.length + one.filtered, 0);
    const waits = ({ life, acknowledged, isRefused }) =>
      life === robot.life && !acknowledged && !isRefused;
    const isIdle = ({ destinations }) => Object.values(destinations).every((one) => !one.pending);
    // The link comes back though it has nothing to carry, and the robot says so.
    const isLinked =
      !this.server || this.scenario.isOlderRobot || this.health?.backlog.records === 0;
    const isAtRest =
      isLinked &&
      ledgers.every(isIdle) &&
      ledgers[0].sources.feed.received >= fed &&
      !model.records.some(waits);
    return isAtRest ? ledgers : undefined;
  }

  /** The faults stop, and the engines must catch up by themselves. */
  async settle() {
    const { hosts, stores, timeline } = this;
    for (const host of hosts) host.heal();
    for (const store of stores) store.downUntilMs = 0;
    this.network.mishaps = [];
    this.health = undefined;
    const giveUpMs = timeline.nowMs + RECOVERY_MS_MAX;
    // Past the longest delay in the network, so that nothing is still on its way.
    await this.#run(10_000);
    let ledgers = await this.#ledgersAtRest();
    for (; !ledgers; ledgers = await this.#ledgersAtRest()) {
      if (timeline.nowMs > giveUpMs) throw new Error(`no progress; last: ${this.#lastLogged}`);
      await this.#run(5000);
    }
    for (const ledger of ledgers) checkBalance(ledger);
    return ledgers;
  }

  /** One store is down until live Records have filled its backlog, and nothing else is wrong. */
  async fillOneBacklog() {
    const { scenario, stores, robot, model } = this;
    const { max_size, when_full } = scenario.lanes.default;
    if (!scenario.unavailable || !scenario.hasSecondStore || max_size === "1GiB") return;
    const [down, working] = scenario.unavailable === "file" ? stores : [stores[1], stores[0]];
    const records = [];
    down.downUntilMs = Number.POSITIVE_INFINITY;
    const load = { topic: "/a", count: 1, bytes: Number.parseInt(max_size, 10) * 128 };
    for (let count = 0; count < 12; count++) {
      robot.whenReady((life) => records.push(...model.sense(life, load)));
      await this.#run(400);
    }
    const heldMeanwhile = [...working.held];
    await this.settle();
    checkIsolation({ records, down, working, heldMeanwhile, when_full });
  }

  async check(ledgers) {
    const certain = this.stores.map((store) => new Set(store.certain));
    for (const store of this.stores) for (const { life } of this.hosts) store.vouchFor(life);
    await checkAll(this, ...ledgers);
    for (const [index, store] of this.stores.entries()) store.certain = certain[index];
    if (this.scenario.history) await checkHistory(this, ledgers[0]);
    if (!this.mark) return;
    const holding = await this.#ask(this.robot, (shipper) =>
      shipper.ask("holdLog", { source: "feed", mark: {} }),
    );
    await checkHolds(this.robot, holding);
  }
}

/** Throws when a property does not hold. `ignoredSite` names a sync that the disk skips. */
export async function simulate(scenario, options = {}) {
  // Its loading is real I/O, which the timeline cannot wait for.
  await loadZstd();
  const world = new World(scenario, options);
  await world.build();
  await world.play();
  await world.check(await world.settle());
  await world.fillOneBacklog();
  // All that the check has seen must be on the disk, and not only in its cache.
  for (const host of world.hosts) host.end("cut");
  await world.check(await world.settle());
  // Lets Node report a rejection that nobody handled, which would end a real engine.
  await new Promise((resolve) => globalThis.setImmediate(resolve));
  const { crashes, sites, model } = world;
  return { crashes, sites, records: model.records.length };
}
