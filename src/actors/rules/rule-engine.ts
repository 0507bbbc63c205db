import type { SourceEntry } from "../../config/model.js";
import { ALERTS_SOURCE, RULES_SOURCE, type RuleEngineSettings } from "../../config/rule-engine.js";
import type { Source } from "../../plugins/api/source.js";
import { openFleetStore } from "../../plugins/fleet-store.js";
import type { Reading } from "../../record/reading.js";
import { matchesTopic, millisOf } from "../../record/record.js";
import type { Claim, RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { Activity, FleetStore } from "../../storage/alerts/types.js";
import { repeat } from "../../support/clock.js";
import { within } from "../../support/deadline.js";
import { Mutex } from "../../support/mutex.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { ActivityLog } from "./activity.js";
import { AlertActors } from "./alert-actors.js";
import { AlertPublisher, ReplayBarrier } from "./alert-publisher.js";
import { AlertWriter, isAboutFiles, linkFiles } from "./alert-writer.js";
import { RuleChannels } from "./channels.js";
import { RuleEvaluator, type RuleInput } from "./evaluator.js";
import { Faults } from "./faults.js";
import type { Now } from "./lag.js";
import { LinkWatch } from "./link-watch.js";
import { Heartbeats, RobotRegistry } from "./robot-registry.js";
import { Timelines } from "./timeline.js";
import { WithheldAlerts } from "./withheld-alerts.js";

function feedsRules({ rule_sources }: RuleEngineSettings, source: string): boolean {
  return source === RULES_SOURCE || (rule_sources?.includes(source) ?? true);
}

/** The Bridge's stage that evaluates the Rules, and keeps the fleet store up to date. */
export class RuleEngine implements Stage {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly #settings: RuleEngineSettings;
  readonly #traits: StageDeps["traits"];
  /** Used by `claim`, which `emit` can call while there is no session. */
  readonly #channels: RuleChannels;
  #session: RuleSession | undefined;

  constructor(deps: StageDeps) {
    const { config, runtime, deadline } = deps;
    const settings = config.ruleEngine as RuleEngineSettings;
    this.#settings = settings;
    this.#traits = deps.traits;
    this.#channels = new RuleChannels(config, settings, new Faults(runtime));
    const create = (): Source => (this.#session as RuleSession).publisher;
    const definition = { role: "source", kind: "alerts", create } as const;
    const entry = { id: ALERTS_SOURCE, path: ["rules"], definition, config: undefined };
    this.entries = settings.publishes ? [entry] : [];
    const close = async (): Promise<void> => {
      const session = this.#session;
      this.#session = undefined;
      await session?.deactivate();
      session?.actors.stop();
      await within(deadline, session?.writer.store.close());
    };
    this.lifecycle = new ManagedNode("rules", runtime, {
      configure: async () => {
        const store = await openFleetStore({
          dataDir: config.shipper.data_dir,
          postgres: settings.postgres,
          resolvePath: config.resolvePath,
          clock: runtime.clock,
        });
        this.#session = new RuleSession(
          { ...deps, runtime: this.lifecycle.runtime },
          settings,
          store,
        );
      },
      activate: () => this.#session?.activate(),
      deactivate: () => this.#session?.deactivate(),
      cleanup: close,
      shutdown: close,
      recover: close,
    });
  }

  claim(source: string, channel: RoutedChannel): Claim | undefined {
    if (isAboutFiles(source)) return undefined;
    const { heartbeat_sources } = this.#settings;
    const isEvaluated = feedsRules(this.#settings, source);
    const isRegistered = heartbeat_sources?.includes(source) ?? true;
    // A partitioned Source parses the readings of its Records itself.
    const hasReadings =
      this.#traits.get(source)?.partitioned || this.#channels.mayHaveReadings(channel);
    if (hasReadings && (isEvaluated || isRegistered)) return "seen";
    return isEvaluated && this.#channels.isListenedTo(channel) ? "seen" : undefined;
  }

  beforeAppend(batch: StageBatch): Promise<void> | undefined {
    const { source, records } = batch;
    const session = this.#session;
    if (session && isAboutFiles(source)) return linkFiles(source, records, session.writer);
    const earlier = source === ALERTS_SOURCE ? session?.barrier.earlierBatches() : undefined;
    return earlier ? earlier.then(() => session?.evaluate(batch)) : session?.evaluate(batch);
  }

  async afterLastBatch(source: string): Promise<void> {
    if (this.#traits.get(source)?.recorded) await this.#session?.endRecordings();
    await this.#session?.barrier.published();
  }

  async settled(stopped: AbortSignal): Promise<void> {
    await this.#session?.settled(stopped).catch((error) => {
      if (!stopped.aborted) throw error;
    });
  }
}

const TICK_MS = 250;
const MISSING_MS = 1000;
const HEARTBEATS_MS = 250;
const ACTIVITY_MS = 10_000;

/** How soon an Alert pages after its Silence or its backlog has ended. */
const WITHHELD_MS = 1000;

/** How soon the engine learns of an operator's action that another process has published. */
const REFRESH_MS = 5000;

/** A robot's health has its present pose, which a backlog's readings must not replace. */
function withoutReportedPoses(
  readings: readonly (Reading | undefined)[],
  records: readonly RoutedRecord[],
): (Reading | undefined)[] {
  return readings.map((reading, index) => {
    const channel = records[index]?.channel;
    return channel?.sender?.reportsPose && channel.origin === reading?.robot ? undefined : reading;
  });
}

const ignore = (): void => undefined;

/** The state of the Rules from one `configure` to the next `cleanup`. */
class RuleSession {
  readonly actors: AlertActors;
  readonly writer: AlertWriter;
  readonly publisher: AlertPublisher;
  readonly barrier: ReplayBarrier;
  readonly #deps: StageDeps;
  readonly #settings: RuleEngineSettings;
  readonly #registry: RobotRegistry;
  readonly #faults: Faults;
  readonly #channels: RuleChannels;
  readonly #timelines: Timelines;
  readonly #evaluator: RuleEvaluator;
  readonly #heartbeats: Heartbeats;
  readonly #activity: ActivityLog;
  /** Taken from the log, and not yet in the store. */
  #unsaved: Activity | undefined;
  readonly #saving = new Mutex();
  readonly #links: LinkWatch | undefined;
  readonly #withheld: WithheldAlerts;
  /** The Sources whose senders choose when to send. */
  readonly #relays: ReadonlySet<string>;
  #stop = new AbortController();
  #tasks: Promise<unknown> | undefined;
  /** How many batches wait for the store. Their Sources are not read meanwhile. */
  #pendingBatches = 0;
  /** The Sources that have given live readings, and the ones that wait for space in the log. */
  readonly #liveSources = new Set<string>();
  readonly #blockedSources = new Set<string>();

  constructor(deps: StageDeps, settings: RuleEngineSettings, store: FleetStore) {
    const { config, runtime, deadline } = deps;
    const { clock } = runtime;
    const faults = new Faults(runtime);
    const writer = new AlertWriter(store, runtime, deadline);
    const actors = new AlertActors(runtime);
    const activity = new ActivityLog(config, faults);
    this.#activity = activity;
    const now: Now = { wallMs: 0, monotonicMs: 0 };
    const readClocks = (): Now =>
      Object.assign(now, { wallMs: millisOf(clock.wallNs()), monotonicMs: clock.monotonicMs() });
    const registry = new RobotRegistry(settings, {
      runtime,
      faults,
      config,
      writer,
      actors,
      activity,
      now,
      readClocks,
      hasTopic: (robot, patterns) => this.#hasTopic(robot, patterns),
      keepsRecordingsApart: !settings.publishes,
    });
    const { health = () => [] } = deps;
    const dataDir = config.shipper.data_dir;
    this.#links = config.ingest && new LinkWatch({ registry, writer, clock, dataDir, health });
    this.#withheld = new WithheldAlerts(registry, writer, clock);
    const relays = config.sources.filter(({ definition }) => definition.kind === "forward");
    this.#relays = new Set(relays.map(({ id }) => id));
    this.actors = actors;
    this.#deps = deps;
    this.#settings = settings;
    this.writer = writer;
    this.#registry = registry;
    this.#faults = faults;
    this.publisher = new AlertPublisher({ writer, faults, clock });
    this.publisher.operatorActions.subscribe(() => {
      void registry.refresh(this.#stop.signal).catch(ignore);
    });
    this.barrier = new ReplayBarrier(this.publisher, deadline);
    this.#channels = new RuleChannels(config, settings, faults);
    this.#timelines = new Timelines(registry, clock);
    this.#evaluator = new RuleEvaluator({
      registry,
      writer,
      channels: this.#channels,
      timelines: this.#timelines,
      readClocks,
    });
    this.#heartbeats = new Heartbeats(settings.robots, clock);
  }

  evaluate({ source, records, given, live, afterAppend }: StageBatch): Promise<void> | undefined {
    const { heartbeat_sources } = this.#settings;
    const isEvaluated = feedsRules(this.#settings, source);
    const isRegistered = heartbeat_sources?.includes(source) ?? true;
    const traits: RuleInput["traits"] = this.#deps.traits.get(source) ?? {};
    const { readings: parsed, partition } = given;
    this.#activity.noteEvents(records);
    const isDecoded = !parsed && (isEvaluated || isRegistered);
    const decoded = isDecoded ? this.#channels.readingsOf(records) : undefined;
    const readings = parsed ?? decoded;
    const isLive = !partition && !traits.recorded;
    if (readings && isRegistered) {
      // If the Rules get the reading too, the RobotRegistry counts a refused robot.
      this.#heartbeats.note(
        parsed ?? withoutReportedPoses(readings, records),
        isLive,
        isEvaluated ? undefined : this.#faults,
      );
    }
    if (readings && isEvaluated && isLive) this.#liveSources.add(source);
    afterAppend(({ resumed }) => {
      this.barrier.afterAppend(records);
      if (!this.#liveSources.has(source) && !this.#relays.has(source)) return;
      this.#blockedSources.add(source);
      void resumed.then(() => this.#blockedSources.delete(source));
    });
    const batch = {
      delivery: { live, isRelayed: this.#relays.has(source) },
      source,
      traits,
      records,
      ...(isEvaluated && { decoded, parsed, partition }),
    };
    return this.#evaluator.concerns(batch) ? this.#evaluateBatch(batch) : undefined;
  }

  activate(): void {
    this.#blockedSources.clear();
    const { rule_sources } = this.#settings;
    const feeding = this.#deps.config.sources.filter(
      ({ id }) => id !== RULES_SOURCE && feedsRules(this.#settings, id),
    );
    const kinds = feeding.map(({ id }) => {
      const { recorded, partitioned } = this.#deps.traits.get(id) ?? {};
      return partitioned ? "partitioned" : recorded ? "recorded" : "live";
    });
    if (rule_sources?.length !== 0) this.#timelines.begin(kinds);
    this.#stop = new AbortController();
    const { signal } = this.#stop;
    for (const { id, inputs, settings } of this.#settings.rules) {
      const topics = inputs.map(({ topic }) => topic);
      if (settings.enabled && topics.length > 0) this.#faults.awaitInput(id, topics);
    }
    this.#tasks = Promise.all([
      this.#watchLinks(signal),
      this.#repeat(WITHHELD_MS, signal, () => signal.aborted || this.#withheld.pageDue(signal)),
      this.#register(signal).catch(ignore),
      this.#repeat(TICK_MS, signal, () => this.#tick(signal)),
      this.#repeat(HEARTBEATS_MS, signal, () => this.#writeHeartbeats(signal)),
      this.#repeat(ACTIVITY_MS, signal, () => this.#saveActivity(signal)),
      this.#repeat(REFRESH_MS, signal, () => this.#refresh(signal)),
    ]);
  }

  async deactivate(): Promise<void> {
    // Each task runs once more, which stores these recoveries.
    this.#registry.settle();
    this.#stop.abort();
    await this.#tasks;
  }

  /** Resolves when the store and `/dc/alerts` have every transition so far. */
  async settled(stopped: AbortSignal): Promise<void> {
    const { writer } = this;
    this.#registry.settle();
    await this.#writeHeartbeats(stopped, true);
    await writer.flush(stopped);
    await this.#saveActivity(stopped);
    if (this.#settings.publishes) return this.publisher.caughtUp(stopped);
    for (;;) {
      const events = await writer.retry((store) => store.claimEvents(), stopped);
      if (events.length === 0) return;
      const serials = events.map(({ serial }) => serial);
      await writer.retry((store) => store.settleEvents(serials), stopped);
    }
  }

  async endRecordings(): Promise<void> {
    this.#registry.settle("recorded");
    if (this.writer.isBehind) await this.writer.flush().catch(ignore);
  }

  #hasTopic(robot: string, patterns: readonly string[]): boolean {
    const { traits, config } = this.#deps;
    const isKnown = (id: string): boolean => this.#registry.robots.has(id);
    const topics = [...traits].flatMap(([source, { recorded, topics, graphTopics }]) => {
      if (!feedsRules(this.#settings, source)) return [];
      return recorded ? [...topics] : (graphTopics?.() ?? []);
    });
    return topics.some((topic) => {
      if (!patterns.some((pattern) => matchesTopic(pattern, topic))) return false;
      const use = this.#channels.useOf({ topic, origin: config.origin } as RoutedChannel);
      return this.#channels.observerOf(use, isKnown) === robot;
    });
  }

  async #evaluateBatch(batch: RuleInput): Promise<void> {
    const evaluate = (): Promise<boolean> => {
      this.#pendingBatches++;
      return this.#evaluator.evaluate(batch).finally(() => this.#pendingBatches--);
    };
    await (batch.traits.recorded ? this.barrier.evaluate(batch.records, evaluate) : evaluate());
  }

  /** Ignores a failed task: the AlertWriter has logged it, and the next round repeats the work. */
  #repeat(intervalMs: number, signal: AbortSignal, task: () => unknown): Promise<void> {
    const round = async (): Promise<unknown> => task();
    return repeat(this.#deps.runtime.clock, intervalMs, signal, () => round().catch(ignore));
  }

  async #watchLinks(signal: AbortSignal): Promise<void> {
    const links = this.#links;
    if (!links) return;
    await Promise.all([
      links.begin(signal).catch(ignore),
      this.#repeat(TICK_MS, signal, () => signal.aborted || links.evaluate()),
      this.#repeat(MISSING_MS, signal, () => signal.aborted || links.explainMissing(signal)),
    ]);
    links.close();
  }

  async #register(signal: AbortSignal): Promise<void> {
    const beats = this.#settings.robots.map(({ id, model }) => ({ robot: id, model }));
    if (beats.length > 0) await this.writer.retry((store) => store.heartbeat(beats), signal);
  }

  async #tick(signal: AbortSignal): Promise<void> {
    if (this.#pendingBatches > 0 || this.#blockedSources.size > 0 || signal.aborted)
      this.#timelines.skipLive();
    else this.#timelines.live().sweep();
    if (!this.writer.isBehind) return;
    await this.writer.flush(signal);
    this.#timelines.skipLive();
  }

  async #writeHeartbeats(signal: AbortSignal, isFinal = false): Promise<void> {
    const beats = this.#heartbeats.take(isFinal);
    if (beats.length === 0) return;
    const { clock } = this.#deps.runtime;
    await this.writer.retry((store) => store.heartbeat(beats, clock.wallNs()), signal);
  }

  #saveActivity(signal: AbortSignal): Promise<void> {
    return this.#saving.runExclusive(async () => {
      const save = async (): Promise<void> => {
        const activity = this.#unsaved;
        if (activity) await this.writer.retry((store) => store.saveActivity(activity), signal);
      };
      await save();
      this.#unsaved = this.#activity.take();
      await save();
      this.#unsaved = undefined;
    });
  }

  async #refresh(signal: AbortSignal): Promise<void> {
    if (this.#registry.robots.size > 0 && !signal.aborted) await this.#registry.refresh(signal);
  }
}
