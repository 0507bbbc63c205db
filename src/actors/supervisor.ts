import type { Subject } from "rxjs";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import { shipsOverForward } from "../config/shipper.js";
import { datasetsById } from "../plugins/datasets/dataset.js";
import type { Status } from "../record/ledger.js";
import type { LifecycleCommand } from "../record/lifecycle.js";
import type { RoutedRecord } from "../record/routed.js";
import { ConfigError } from "../support/errors.js";
import { Bridge } from "./bridge/bridge.js";
import { DatasetCheck } from "./bridge/dataset-check.js";
import type { LifecycleState } from "./bridge/lifecycle-manager.js";
import { loadServices } from "./bridge/load-services.js";
import { ReadinessGate } from "./readiness.js";
import type { Runtime } from "./runtime.js";
import { withFiles } from "./shipper/commands.js";
import { batchBytesOf } from "./shipper/commit/disk-quota.js";
import type { BridgeRequest, Readiness, ShipperDeps, Shipping } from "./shipper/port.js";
import { runtimeAt } from "./spawn.js";
import { StopDeadline } from "./stop-deadline.js";

async function openShipping(deps: ShipperDeps): Promise<Shipping> {
  const { mode } = deps.config.shipper;
  if (shipsOverForward(deps.config.shipper)) {
    return (await import("./shipper/vector/modes.js")).openForwardShipping(deps);
  }
  if (mode === "inline") return (await import("./shipper/host.js")).hostShipper(deps);
  const { openChild, openExternal } = await import("./shipper/remote/modes.js");
  return mode === "child" ? openChild(deps) : openExternal(deps);
}

interface ConsolePort {
  listen(settings: ConsoleSettings): Promise<void>;
  /** Serves it on a socket in the data folder. */
  offer(): Promise<void>;
  close(): Promise<void>;
}

/**
 * The root of the actor tree. The Shipper starts first, then the gate opens, then the collecting
 * nodes are configured and activated. A stop goes the other way.
 */
export class Supervisor {
  shipping: Shipping | undefined;
  bridge: Bridge | undefined;
  readonly #config: Config;
  readonly #runtime: Runtime;
  readonly #tap: Subject<readonly RoutedRecord[]>;
  readonly #deadline: StopDeadline;
  readonly #gate: ReadinessGate;
  /** How to stop each service that tells of readiness. */
  readonly #services: (() => Promise<void>)[] = [];
  /** Unset once it has stopped. */
  #loadConsole: (() => Promise<ConsolePort>) | undefined;
  #console: Promise<ConsolePort> | undefined;

  constructor(config: Config, runtime: Runtime, tap: Subject<readonly RoutedRecord[]>) {
    this.#config = config;
    this.#runtime = runtime;
    this.#tap = tap;
    this.#deadline = new StopDeadline(runtime, config.shutdown_timeout);
    this.#gate = new ReadinessGate(config.ready.timeout_s * 1000, runtime);
  }

  /** Resolves when Records are accepted. After a failure nothing is left open. */
  async start(loadConsole?: () => Promise<ConsolePort>): Promise<void> {
    this.#loadConsole = loadConsole;
    const gate = this.#gate;
    const abandoned = new AbortController();
    const opening = gate.opened();
    opening.catch((error) => abandoned.abort(error));
    try {
      this.shipping = await openShipping({
        config: this.#config,
        runtime: this.#runtime,
        deadline: this.#deadline.signal,
        abandoned: abandoned.signal,
        askBridge: (request) => this.#answer(request),
        refusing: (cause) => gate.refusing(cause),
        failed: (error) => gate.failed(error),
      });
      if (this.#config.console) await (await this.#openConsole()).listen(this.#config.console);
      await this.#serveReadyOnRos();
      await opening;
      await this.#collect(this.shipping);
      gate.started();
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Makes a start give up: at once at the gate, and past it at `shutdown_timeout`. */
  interrupt(): void {
    this.#gate.stop();
    this.#deadline.begin();
  }

  readiness(): Readiness {
    return this.#gate.answer();
  }

  /** Asks one of the Bridge's services. */
  async ask(name: string, request: unknown): Promise<unknown> {
    if (!this.bridge) throw new Error(`cannot ${name}: the engine is not ready yet`);
    const answer = this.bridge.ask(name, request);
    if (!answer) throw new ConfigError(`cannot ${name}: the engine's configuration has none`);
    return answer;
  }

  async status(): Promise<Status | undefined> {
    const status = await this.shipping?.status();
    if (!status) return undefined;
    const live = { ...status, sources: this.bridge?.status(status.sources) ?? status.sources };
    const { files, shipper } = this.#config;
    return files ? withFiles(live, shipper.data_dir, this.#runtime) : live;
  }

  async lifecycle(command: LifecycleCommand): Promise<LifecycleState> {
    if (!this.bridge) throw new Error(`cannot ${command}: the engine is not ready yet`);
    return this.bridge.manager.command(command);
  }

  /** Drains until `shutdown_timeout`. What is left then stays in the log. */
  async stop(): Promise<void> {
    const { shipping, bridge } = this;
    this.interrupt();
    try {
      shipping?.beginStop();
      await bridge?.manager.command("shutdown");
      await bridge?.emitter.drained();
      await shipping?.stop();
    } finally {
      this.#deadline.end();
      this.#loadConsole = undefined;
      await (await this.#console)?.close();
      for (const stop of this.#services.splice(0)) await stop();
    }
  }

  #openConsole(): Promise<ConsolePort> {
    if (!this.#loadConsole) throw new Error("the engine has stopped");
    this.#console ??= this.#loadConsole();
    return this.#console;
  }

  async #serveReadyOnRos(): Promise<void> {
    if (!this.#config.joinsRos) return;
    const { serveReadyOnRos } = await import("./ros-presence.js");
    this.#services.push(serveReadyOnRos(this.#config, this.#runtime, () => this.readiness()));
  }

  async #collect(shipper: Shipping): Promise<void> {
    const config = shipper.routing ?? this.#config;
    const runtime = runtimeAt(this.#runtime, "bridge");
    const datasets = datasetsById(config.datasets);
    const datasetCheck = new DatasetCheck(config, datasets, runtime.log);
    const deps = {
      config,
      runtime,
      datasets,
      datasetCheck,
      shipper,
      tap: this.#tap,
      keys: await shipper.destinationKeys(),
      batchBytes: batchBytesOf(config.shipper),
      deadline: this.#deadline.signal,
    };
    this.bridge = new Bridge(deps, await loadServices(deps));
    await shipper.nameSources(this.bridge.nodes.map(({ id }) => id));
    if (config.lifecycle.autostart) await this.bridge.manager.command("startup");
  }

  async #answer(request: BridgeRequest): Promise<unknown> {
    if (request.ask === "ready") return this.#gate.answer();
    if (request.ask === "console") return (await this.#openConsole()).offer();
    if (request.ask === "lifecycle") return this.lifecycle(request.command);
    if (request.ask === "service") return this.ask(request.name, request.request);
    if (request.ask === "sources")
      return this.bridge?.status(request.committed) ?? request.committed;
    throw new Error("this engine does not know that request");
  }
}
