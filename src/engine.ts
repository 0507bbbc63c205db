import { defer, mergeMap, type Observable, Subject, tap } from "rxjs";
import { UnsuppliedWatch } from "./actors/bridge/unsupplied.js";
import { takeObserver } from "./actors/inspector/observer.js";
import type { FetchRequests } from "./actors/link/fetch-requests.js";
import { createLogger } from "./actors/logger.js";
import { type Runtime, systemRuntime } from "./actors/runtime.js";
import { folderStatus } from "./actors/shipper/commands.js";
import { Supervisor } from "./actors/supervisor.js";
import type { Config } from "./config/model.js";
import { parseConfigObject } from "./config/parse.js";
import type { Plugin } from "./config/plugins.js";
import type { EngineConfig } from "./config/types.js";
import type { EngineConsole } from "./console/serve.js";
import { RecordView } from "./formats/record-view.js";
import type { NewRecord } from "./plugins/api/source.js";
import type { CaptureOptions, TriggeredCapture } from "./record/capture.js";
import type { Fetch, FetchOptions } from "./record/fetch.js";
import type { Status } from "./record/ledger.js";
import type { LifecycleCommand, LifecycleState, PartChange } from "./record/lifecycle.js";
import { type DcRecord, matchesTopic, topicFault } from "./record/record.js";
import type { RoutedRecord } from "./record/routed.js";
import { ConfigError } from "./support/errors.js";
import type { Logger } from "./support/logger.js";

/** XState's `InspectionEvent`, whose own types do not compile under `exactOptionalPropertyTypes`. */
export interface InspectedEvent {
  /** Such as `@xstate.snapshot`. */
  readonly type: string;
  readonly rootId: string;
  // biome-ignore lint/suspicious/noExplicitAny: only `any` lets XState's event types stand for this one
  readonly [member: string]: any;
}

/** As a method, `next` also takes a function that is declared with XState's own types. */
interface InspectionObserver {
  next(event: InspectedEvent): void;
  error(error: unknown): void;
  complete(): void;
}

export interface EngineOptions {
  /** A pino logger. By default, warnings and errors go to standard error. */
  readonly logger?: Logger;
  /** A standard XState observer, which sees every statechart of this process. */
  readonly inspect?: InspectionObserver["next"] | Partial<InspectionObserver>;
}

export type EmitOptions = Omit<NewRecord, "topic" | "data">;

export interface Outcome {
  /** For each Source that failed: which, and why. */
  readonly failed: readonly string[];
  /** For each part of the input that could not be read: which, and why. */
  readonly unreadable: readonly string[];
}

export interface Engine {
  /** Where the console listens, once it does. */
  readonly consoleUrl?: string | undefined;
  /** Resolves when Records are accepted. A Source or Destination that is unavailable is not waited for. */
  start(): Promise<void>;
  /** Resolves when the Record is on disk, and waits while a backlog that it joins is full. */
  emit(topic: string, data: unknown, options?: EmitOptions): Promise<void>;
  /**
   * The Records of a topic or glob as they come in, routed or not. It completes at `stop`.
   * `Data` is the caller's word for what they hold, such as `sensor_msgs.Imu`, and is not checked.
   */
  records<Data = unknown>(pattern?: string): Observable<DcRecord<Data>>;
  /** Triggers the capture with this id, or all of them. Resolves when the trigger is on disk. */
  capture(id?: string, options?: CaptureOptions): Promise<TriggeredCapture[]>;
  /**
   * On a server: asks a robot for a window of its history. Resolves when the fetch is done, has
   * failed or is cancelled, or when the engine stops. With `wait: false`, once the request is on disk.
   */
  fetch(robot: string, options: FetchOptions & { readonly wait?: boolean }): Promise<Fetch>;
  /** Newest first. */
  fetches(): Promise<Fetch[]>;
  cancelFetch(id: number): Promise<Fetch>;
  /** The Ledger. */
  status(): Promise<Status>;
  /** Takes the Sources, Measurements and Groups to another state, and resolves to that. */
  lifecycle(command: LifecycleCommand): Promise<LifecycleState>;
  /**
   * Applies another configuration, or without one the engine's file as it is now. Only the parts
   * that differ are restarted. If it rejects, the configuration that ran before runs on.
   */
  reload<Plugins extends Plugin | string = never>(
    config?: EngineConfig<Plugins>,
  ): Promise<PartChange[]>;
  /**
   * Resolves when every Source has ended and nothing is pending, or at a shutdown or a stop.
   * Measurements and Groups without any Source do not end by themselves.
   */
  finished(): Promise<Outcome>;
  /** Drains until `shutdown_timeout`, and leaves no handle open. It cannot be started again. */
  stop(): Promise<void>;
}

/** The engine of a checked configuration. @internal */
export class ConfiguredEngine implements Engine {
  readonly #config: Config;
  readonly #runtime: Runtime;
  /** Every batch of Records, as it enters the Bridge. */
  readonly #records = new Subject<readonly RoutedRecord[]>();
  readonly #batches = new Subject<readonly RoutedRecord[]>();
  /** Aborts when `stop` is over. */
  readonly #stopped = new AbortController();
  readonly #unsupplied: UnsuppliedWatch;
  #supervisor: Supervisor;
  #console: EngineConsole | undefined;
  #stopping: Promise<void> | undefined;

  readonly #loadConfig: (() => Promise<Config>) | undefined;

  /** `loadConfig` reads the configuration's file again. */
  constructor(config: Config, runtime: Runtime, loadConfig?: () => Promise<Config>) {
    this.#loadConfig = loadConfig;
    this.#config = config;
    this.#runtime = runtime;
    this.#supervisor = this.#newSupervisor();
    this.#unsupplied = new UnsuppliedWatch(runtime, () =>
      this.#supervisor.bridge?.suppliedTopics(),
    );
  }

  #newSupervisor(): Supervisor {
    const deps = { config: this.#config, runtime: this.#runtime };
    const supervisor: Supervisor = new Supervisor({
      ...deps,
      observer: this.#records,
      meter: this.#batches,
      loadConfig: this.#loadConfig,
      loadConsole: async () => {
        const { EngineConsole } = await import("./console/serve.js");
        this.#console = new EngineConsole({
          ...deps,
          config: supervisor.config,
          supervisor,
          records: this.#records,
        });
        return this.#console;
      },
    });
    return supervisor;
  }

  async start(): Promise<void> {
    if (this.#stopping) throw new Error("the engine has been stopped; create another");
    const supervisor = this.#supervisor;
    await supervisor.start().catch((error) => {
      // A start that has failed can be tried again.
      if (this.#supervisor === supervisor && !this.#stopping)
        this.#supervisor = this.#newSupervisor();
      throw error;
    });
    if (!this.#stopping) this.#unsupplied.start();
  }

  emit(topic: string, data: unknown, options?: EmitOptions): Promise<void> {
    const emitter = this.#stopping ? undefined : this.#supervisor.bridge?.emitter;
    if (emitter) return emitter.emit({ ...options, topic, data });
    return Promise.reject(this.#notRunning("emit"));
  }

  /** The Records as they enter the Bridge, without the cost of a view of each. Keep no payload. */
  get batches(): Observable<readonly RoutedRecord[]> {
    return this.#batches.asObservable();
  }

  records<Data = unknown>(pattern = "/**"): Observable<DcRecord<Data>> {
    const fault = topicFault(pattern);
    if (fault) throw new TypeError(fault);
    const verdicts = new WeakMap<object, boolean>();
    const isWanted = ({ channel }: RoutedRecord): boolean => {
      if (!verdicts.has(channel)) verdicts.set(channel, matchesTopic(pattern, channel.topic));
      return verdicts.get(channel) === true;
    };
    const viewOf = (record: RoutedRecord) => new RecordView(record).exposed() as DcRecord<Data>;
    return defer(() => {
      const forget = this.#unsupplied.add(pattern);
      return this.#records.pipe(
        mergeMap((records) => records.filter(isWanted).map(viewOf)),
        tap({ next: forget, finalize: forget }),
      );
    });
  }

  async capture(id?: string, options?: CaptureOptions): Promise<TriggeredCapture[]> {
    const supervisor = await this.#running("capture");
    return supervisor.capture({ ...options, id });
  }

  async fetch(robot: string, options: FetchOptions & { readonly wait?: boolean }): Promise<Fetch> {
    await this.#running("fetch");
    const requests = await this.#fetchRequests();
    const fetch = await requests.add(robot, options);
    return options.wait === false ? fetch : requests.wait(fetch.id, this.#stopped.signal);
  }

  async fetches(): Promise<Fetch[]> {
    return (await this.#fetchRequests()).list();
  }

  async cancelFetch(id: number): Promise<Fetch> {
    return (await this.#fetchRequests()).cancel(id);
  }

  async #fetchRequests(): Promise<FetchRequests> {
    const { ingest, shipper } = this.#supervisor.config;
    if (!ingest) throw new ConfigError("only an engine with a forward Source has fetches");
    const { FetchRequests } = await import("./actors/link/fetch-requests.js");
    const robots = async (): Promise<string[]> =>
      (await this.#supervisor.bridge?.stages.links?.reportedRobots()) ?? [];
    return new FetchRequests(shipper.data_dir, this.#runtime.clock, robots);
  }

  async status(): Promise<Status> {
    const dir = this.#config.shipper.data_dir;
    const live = this.#stopped.signal.aborted ? undefined : await this.#supervisor.status();
    return live ?? folderStatus(dir, this.#runtime);
  }

  async lifecycle(command: LifecycleCommand): Promise<LifecycleState> {
    return (await this.#running(command)).lifecycle(command);
  }

  async reload(config?: unknown): Promise<PartChange[]> {
    const supervisor = await this.#running("reload");
    return supervisor.reload(config === undefined ? undefined : () => parseConfigObject(config));
  }

  /** Waits for a start that is under way. */
  async #running(action: string): Promise<Supervisor> {
    const supervisor = this.#supervisor;
    if (supervisor.phase === "started") await supervisor.start();
    if (supervisor.phase !== "started") throw this.#notRunning(action);
    return supervisor;
  }

  #notRunning(action: string): Error {
    const why = this.#stopping ? "has been stopped" : "has not started; await start() first";
    return new Error(`cannot ${action}: the engine ${why}`);
  }

  get consoleUrl(): string | undefined {
    return this.#console?.url;
  }

  /** The share of their input that the Sources have read, from 0 to 1. */
  get progress(): number {
    const sources = this.#supervisor.bridge?.sources ?? [];
    return sources.reduce((sum, source) => sum + source.progress / sources.length, 0);
  }

  async finished(): Promise<Outcome> {
    const supervisor = this.#supervisor;
    if (supervisor.phase === "idle") throw new Error("the engine has not started");
    await supervisor.start();
    const { bridge, shipper } = this.#stopped.signal.aborted ? {} : supervisor;
    await bridge?.finished(this.#stopped.signal);
    const sources = bridge?.sources ?? [];
    const failed = sources.flatMap(({ id, outcome }) =>
      outcome?.failure === undefined ? [] : [`the Source "${id}" failed: ${outcome.failure}`],
    );
    // A shutdown is followed by a stop, which drains for no longer than it should.
    const isShutDown = bridge?.manager.state === "finalized" && !this.#stopping;
    if (!isShutDown) await shipper?.ask("delivered", {}, this.#stopped.signal);
    return { failed, unreadable: sources.flatMap((source) => source.unreadable) };
  }

  stop(): Promise<void> {
    this.#unsupplied.stop();
    this.#stopping ??= this.#supervisor.stop().finally(() => {
      this.#stopped.abort();
      this.#records.complete();
    });
    return this.#stopping;
  }
}

/**
 * Checks a configuration, or the YAML or DC params file at a path, and throws `ConfigError` if it
 * is wrong. Nothing is opened until `start`.
 *
 * @example
 * const engine = await createEngine({
 *   shipper: { data_dir: "data" },
 *   destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
 * });
 * await engine.start();
 * await engine.emit("/gripper", { force: 3.2 });
 * await engine.stop();
 */
export async function createEngine<Plugins extends Plugin | string = never>(
  config: (EngineConfig<Plugins> & Pick<EngineOptions, "inspect">) | string,
  { logger, inspect }: EngineOptions = {},
): Promise<Engine> {
  const log = logger ?? (await createLogger("warn"));
  const warn = (message: string): void => log.warn({}, message);
  const { keys, observer } = takeObserver(config, inspect, warn);
  const load =
    typeof keys === "string"
      ? async (): Promise<Config> =>
          (await import("./load-config.js")).loadConfigFile(keys, { warn })
      : undefined;
  const checked = await (load?.() ?? parseConfigObject(keys));
  return new ConfiguredEngine(checked, { ...(await systemRuntime(log)), inspect: observer }, load);
}
