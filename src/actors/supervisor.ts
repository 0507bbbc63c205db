import { setMaxListeners } from "node:events";
import { type Actor, waitFor } from "xstate";
import { isSameSetting, refuseFixedChanges } from "../config/changes.js";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import { ownRuleIds } from "../config/rule-engine.js";
import { shipsOverForward } from "../config/shipper.js";
import { type EngineInput, engineMachine } from "../machines/engine.js";
import type { TriggeredCapture } from "../record/capture.js";
import type { Status } from "../record/ledger.js";
import {
  changeText,
  type LifecycleCommand,
  type LifecycleState,
  type PartChange,
} from "../record/lifecycle.js";
import { Deadline, within } from "../support/deadline.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { Mutex } from "../support/mutex.js";
import { redact } from "../support/redact.js";
import { Bridge, type Routing } from "./bridge/bridge.js";
import type { PipelineDeps } from "./bridge/pipeline.js";
import { type Readiness, ReadinessGate } from "./readiness.js";
import { type AnsweredBy, type ArgsOf, answerWith } from "./requests.js";
import { ShipperActor } from "./shipper/actor.js";
import { withFiles } from "./shipper/commands.js";
import type { ShipperDeps, ShipperPort } from "./shipper/port.js";
import { spawn } from "./spawn.js";

async function openShipper(deps: ShipperDeps): Promise<ShipperPort> {
  const { mode } = deps.config.shipper;
  if (shipsOverForward(deps.config.shipper)) {
    return (await import("./shipper/vector/modes.js")).openForwardShipper(deps);
  }
  if (mode === "inline") return (await import("./shipper/host.js")).hostShipper(deps);
  const { openChild, openExternal } = await import("./shipper/remote/client.js");
  return mode === "child" ? openChild(deps) : openExternal(deps);
}

interface ConsolePort {
  listen(settings: ConsoleSettings): Promise<void>;
  /** Serves the console on a socket in the data folder. */
  offer(): Promise<void>;
  /** Follows a reload. True if it now listens in another way. */
  reconfigure(config: Config): Promise<boolean>;
  close(): Promise<void>;
}

/** One reload, from its request to its answer. */
interface Reload {
  readonly before: Config;
  load(): Promise<Config>;
  wanted?: Config;
  changes?: PartChange[];
}

interface SupervisorDeps extends Pick<PipelineDeps, "config" | "runtime" | "observer" | "meter"> {
  loadConsole?(): Promise<ConsolePort>;
  /** Reads the configuration's file again. */
  loadConfig?: (() => Promise<Config>) | undefined;
}

/** One run of the engine: the root actor, and the steps that its chart invokes. */
export class Supervisor {
  bridge: Bridge | undefined;
  /** The one that runs. */
  config: Config;
  readonly #reloads = new Mutex();
  #reload: Reload | undefined;
  /** What the Bridge routed by when the last start or reload was over. */
  #routing: Routing | undefined;
  readonly #deps: SupervisorDeps;
  readonly #actor: Actor<typeof engineMachine>;
  /** Aborts when a stop has taken too long, or is over. */
  readonly #deadline = new AbortController();
  #gate: ReadinessGate | undefined;
  #shipper: ShipperActor | undefined;
  #console: Promise<ConsolePort> | undefined;
  #leaveRos: (() => Promise<void>) | undefined;

  constructor(deps: SupervisorDeps) {
    this.config = deps.config;
    const input: EngineInput = {
      openShipper: () => this.#openShipper(),
      waitForShipper: () => this.#waitForShipper(),
      startBridge: () => this.#startBridge(),
      checkReload: () => this.#checkReload(this.#reload as Reload),
      applyReload: () => this.#applyReload(this.#reload as Reload),
      undoReload: () => this.#undoReload(this.#reload as Reload),
      drainBridge: () => this.#drainBridge(),
      drainShipper: () => this.#shipper?.stop(),
      close: () => this.#close(),
      interrupt: () => this.#gate?.stop(),
      abortSteps: () => {
        const message = "shutdown_timeout has passed; what is not delivered stays in the log";
        deps.runtime.log.warn({}, message);
        this.#deadline.abort();
      },
      shutdownTimeoutMs: () => this.config.shutdown_timeout,
    };
    const { actor, runtime } = spawn(engineMachine, { name: "engine", input }, deps.runtime);
    this.#actor = actor;
    this.#deps = { ...deps, runtime };
    setMaxListeners(0, this.#deadline.signal);
  }

  get shipper(): ShipperPort | undefined {
    return this.#shipper?.port;
  }

  /** `stopping` is from the request on, and includes `stopped`. A start that fails stops too. */
  get phase(): "idle" | "started" | "stopping" {
    const state = this.#actor.getSnapshot();
    return state.hasTag("stopping") ? "stopping" : state.matches("idle") ? "idle" : "started";
  }

  /** Resolves when Records are accepted. After a failure nothing is left open. */
  async start(): Promise<void> {
    if (this.phase === "idle") {
      this.#gate = new ReadinessGate(this.#deps.config.ready.timeout_s * 1000, this.#deps.runtime);
      this.#actor.send({ type: "start" });
    }
    const { context } = await waitFor(this.#actor, (state) => !state.hasTag("starting"));
    if (context.startError === undefined) return;
    await this.stop();
    throw context.startError;
  }

  /** Drains until `shutdown_timeout`. What is left then stays in the log. */
  async stop(): Promise<void> {
    if (this.phase !== "stopping") this.#actor.send({ type: "stop" });
    const { context } = await waitFor(this.#actor, (state) => state.matches("stopped"));
    if (context.stopError !== undefined) throw context.stopError;
  }

  readiness(): Readiness {
    return this.#gate?.answer() ?? { ready: false, cause: "the engine has not started" };
  }

  async status(): Promise<Status | undefined> {
    const status = await this.shipper?.ask("status", {});
    if (!status) return undefined;
    const live = { ...status, sources: this.bridge?.status(status.sources) ?? status.sources };
    const { config } = this;
    const { runtime } = this.#deps;
    return config.files ? withFiles(live, config.shipper.data_dir, runtime) : live;
  }

  async capture(request: ArgsOf<"capture">): Promise<TriggeredCapture[]> {
    const { blackBox } = this.#bridgeFor("capture").stages;
    if (!blackBox) throw new ConfigError("cannot capture: the engine's configuration has none");
    return blackBox.capture(request);
  }

  async lifecycle(command: LifecycleCommand): Promise<LifecycleState> {
    return this.#bridgeFor(command).manager.command(command);
  }

  /** After a failure, the configuration that ran before runs on. */
  reload(load: SupervisorDeps["loadConfig"] = this.#deps.loadConfig): Promise<PartChange[]> {
    return this.#reloads.runExclusive(async () => {
      if (!load) throw new ConfigError("cannot reload: the engine was not started from a file");
      await waitFor(this.#actor, (state) => !state.hasTag("starting"));
      if (this.phase !== "started") throw new Error("cannot reload: the engine is not running");
      const reload: Reload = { before: this.config, load };
      this.#reload = reload;
      this.#actor.send({ type: "reload" });
      const { context } = await waitFor(this.#actor, (state) => !state.hasTag("reloading"));
      const { log } = this.#deps.runtime;
      if (context.reloadError !== undefined) {
        log.error({}, `the old configuration goes on: ${redact(messageOf(context.reloadError))}`);
        throw context.reloadError;
      }
      log.info({ changes: reload.changes?.map(changeText) }, "reloaded");
      return reload.changes ?? [];
    });
  }

  async #checkReload(reload: Reload): Promise<void> {
    const check = async (): Promise<Config> => {
      const wanted = await reload.load();
      refuseFixedChanges(reload.before, wanted);
      // What the check makes is no part of the actor tree.
      const apart = {
        ...this.#deps.runtime,
        parent: undefined,
        registry: undefined,
        inspect: undefined,
      };
      await (await import("./validation.js")).validate(wanted, apart);
      return wanted;
    };
    reload.wanted = await within(this.#deadline.signal, check());
    if (this.phase !== "started") throw new Error("cannot reload: the engine is stopping");
  }

  async #applyReload(reload: Reload): Promise<void> {
    const wanted = reload.wanted as Config;
    const shipper = this.shipper as ShipperPort;
    reload.changes = await this.#switchTo(wanted, await shipper.reconfigure(wanted, false));
  }

  /** The Bridge goes back even if the Shipper is unavailable. */
  async #undoReload({ before }: Reload): Promise<void> {
    if (this.#deadline.signal.aborted) return;
    const report = (error: unknown): undefined =>
      void this.#deps.runtime.log.error(
        {},
        `a failed reload is not wholly undone: ${redact(messageOf(error))}`,
      );
    const routing = await (this.shipper as ShipperPort).reconfigure(before, true).catch(report);
    await this.#switchTo(before, routing ?? (this.#routing as Routing)).catch(report);
  }

  async #switchTo(config: Config, routing: Routing): Promise<PartChange[]> {
    const [shipper, bridge] = [this.shipper as ShipperPort, this.bridge as Bridge];
    const changes = await bridge.reconfigure(routing);
    const rosOf = ({ ros, joinsRos }: Config): unknown => joinsRos && ros;
    const isRosChanged = !isSameSetting(rosOf(this.config), rosOf(config));
    this.config = config;
    if (isRosChanged) {
      await this.#leaveRos?.();
      await this.#joinRos();
    }
    const console = config.console || this.#console ? await this.#openConsole() : undefined;
    if (await console?.reconfigure(config)) changes.push({ part: "console", change: "updated" });
    const limit = new Deadline(
      this.#deps.runtime.clock,
      config.shutdown_timeout,
      this.#deadline.signal,
    );
    try {
      await shipper.ask("nameSources", { ids: bridge.nodes.map(({ id }) => id) }, limit.signal);
      changes.push(...(await shipper.ask("completeReload", {}, limit.signal)));
    } finally {
      limit.clear();
    }
    this.#routing = routing;
    return changes;
  }

  #bridgeFor(action: string): Bridge {
    if (!this.bridge) throw new Error(`cannot ${action}: the engine is not ready yet`);
    return this.bridge;
  }

  async #openShipper(): Promise<void> {
    const gate = this.#gate as ReadinessGate;
    const abandoned = new AbortController();
    gate.opened().catch((error) => abandoned.abort(error));
    this.#shipper = new ShipperActor(this.#deps.runtime, (scope) =>
      openShipper({
        ...scope,
        config: this.#deps.config,
        deadline: this.#deadline.signal,
        abandoned: abandoned.signal,
        askBridge: this.#answers(),
        refusing: (cause) => gate.refusing(cause),
        failed: (error) => gate.failed(error),
      }),
    );
    await this.#shipper.opened();
  }

  /** The console and the ROS service come first, since they tell others why the wait goes on. */
  async #waitForShipper(): Promise<void> {
    const { config } = this;
    if (config.console) await (await this.#openConsole()).listen(config.console);
    await this.#joinRos();
    await this.#gate?.opened();
  }

  async #joinRos(): Promise<void> {
    this.#leaveRos = undefined;
    if (!this.config.joinsRos) return;
    const { serveReadyOnRos } = await import("./ros-presence.js");
    this.#leaveRos = serveReadyOnRos(this.config, this.#deps.runtime, () => this.readiness());
  }

  async #startBridge(): Promise<void> {
    const shipper = this.shipper as ShipperPort;
    const { runtime, observer, meter } = this.#deps;
    const config = shipper.routing ?? this.#deps.config;
    const deadline = this.#deadline.signal;
    this.bridge = await Bridge.create({ config, runtime, observer, meter, shipper, deadline });
    this.#routing = this.bridge.routing;
    await shipper.ask("nameSources", { ids: this.bridge.nodes.map(({ id }) => id) });
    if (config.lifecycle.autostart) await this.bridge.manager.command("startup");
    this.#gate?.started();
  }

  async #drainBridge(): Promise<void> {
    this.#shipper?.drain();
    await this.bridge?.manager.command("shutdown");
    await this.bridge?.emitter.drained();
  }

  async #close(): Promise<void> {
    this.#deadline.abort();
    await (await this.#console)?.close();
    await this.#leaveRos?.();
  }

  #openConsole(): Promise<ConsolePort> {
    const { loadConsole } = this.#deps;
    if (!loadConsole || this.#deadline.signal.aborted) throw new Error("the engine has stopped");
    this.#console ??= loadConsole();
    return this.#console;
  }

  #answers(): ShipperDeps["askBridge"] {
    return answerWith<AnsweredBy<"bridge">>({
      ready: () => this.readiness(),
      console: async () => (await this.#openConsole()).offer(),
      lifecycle: ({ command }) => this.lifecycle(command),
      pose: () => this.bridge?.lastPose?.read(),
      ruleIds: () => ownRuleIds(this.config),
      reload: () => this.reload(),
      capture: (request) => this.capture(request),
      sources: ({ committed }) => this.bridge?.status(committed) ?? committed,
    });
  }
}
