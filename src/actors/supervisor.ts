import { setMaxListeners } from "node:events";
import { type Actor, waitFor } from "xstate";
import type { ConsoleSettings } from "../config/console.js";
import { shipsOverForward } from "../config/shipper.js";
import { type EngineInput, engineMachine } from "../machines/engine.js";
import type { TriggeredCapture } from "../record/capture.js";
import type { Status } from "../record/ledger.js";
import type { LifecycleCommand } from "../record/lifecycle.js";
import { ConfigError } from "../support/errors.js";
import { Bridge } from "./bridge/bridge.js";
import type { LifecycleState } from "./bridge/lifecycle-manager.js";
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
  close(): Promise<void>;
}

interface SupervisorDeps extends Pick<PipelineDeps, "config" | "runtime" | "observer"> {
  loadConsole?(): Promise<ConsolePort>;
}

/** One run of the engine: the root actor, and the steps that its chart invokes. */
export class Supervisor {
  bridge: Bridge | undefined;
  readonly #deps: SupervisorDeps;
  readonly #actor: Actor<typeof engineMachine>;
  /** Aborts when a stop has taken too long, or is over. */
  readonly #deadline = new AbortController();
  #gate: ReadinessGate | undefined;
  #shipper: ShipperActor | undefined;
  #console: Promise<ConsolePort> | undefined;
  #leaveRos: (() => Promise<void>) | undefined;

  constructor(deps: SupervisorDeps) {
    const input: EngineInput = {
      openShipper: () => this.#openShipper(),
      waitForShipper: () => this.#waitForShipper(),
      startBridge: () => this.#startBridge(),
      drainBridge: () => this.#drainBridge(),
      drainShipper: () => this.#shipper?.stop(),
      close: () => this.#close(),
      interrupt: () => this.#gate?.stop(),
      abortSteps: () => {
        const message = "shutdown_timeout has passed; what is not delivered stays in the log";
        deps.runtime.log.warn({}, message);
        this.#deadline.abort();
      },
      shutdownTimeoutMs: deps.config.shutdown_timeout,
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
    const { config, runtime } = this.#deps;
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
    const { config, runtime } = this.#deps;
    if (config.console) await (await this.#openConsole()).listen(config.console);
    if (config.joinsRos) {
      const { serveReadyOnRos } = await import("./ros-presence.js");
      this.#leaveRos = serveReadyOnRos(config, runtime, () => this.readiness());
    }
    await this.#gate?.opened();
  }

  async #startBridge(): Promise<void> {
    const shipper = this.shipper as ShipperPort;
    const { runtime, observer } = this.#deps;
    const config = shipper.routing ?? this.#deps.config;
    const deadline = this.#deadline.signal;
    this.bridge = await Bridge.create({ config, runtime, observer, shipper, deadline });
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
      capture: (request) => this.capture(request),
      sources: ({ committed }) => this.bridge?.status(committed) ?? committed,
    });
  }
}
