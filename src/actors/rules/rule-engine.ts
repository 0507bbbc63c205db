import type { SourceEntry } from "../../config/model.js";
import { ALERTS_SOURCE, type RuleEngineSettings } from "../../config/rule-engine.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { openFleetStore } from "../../plugins/fleet-store.js";
import type { Claim, RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { FleetStore } from "../../storage/alerts/types.js";
import type { BridgeService, ServiceDeps } from "../bridge/service.js";
import { within } from "../connection.js";
import { ManagedNode } from "../managed-node.js";
import { runtimeAt } from "../spawn.js";
import { RuleChannels } from "./channels.js";
import { Faults } from "./faults.js";
import { isAboutFiles, linkFiles } from "./file-links.js";
import { RuleSession } from "./session.js";

/** Runs the Rules over the Records of every Source, and keeps the fleet's store up to date. */
export class RuleEngine implements BridgeService {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly #settings: RuleEngineSettings;
  /** For `claim`, which `emit` can ask while there is no session. */
  readonly #channels: RuleChannels;
  #session: RuleSession | undefined;

  constructor(deps: ServiceDeps) {
    const { config, runtime, deadline } = deps;
    const settings = config.ruleEngine as RuleEngineSettings;
    this.#settings = settings;
    this.#channels = new RuleChannels(config, settings, new Faults(runtime));
    const create = (): Source => (this.#session as RuleSession).publisher;
    const definition = { role: "source", kind: "alerts", create } as const;
    const entry = { id: ALERTS_SOURCE, path: ["rules"], definition, config: undefined };
    this.entries = settings.publishes ? [entry] : [];
    const close = async (): Promise<void> => {
      const session = this.#session;
      this.#session = undefined;
      await session?.deactivate();
      await within(deadline, session?.writer.store.close());
    };
    this.lifecycle = new ManagedNode(runtimeAt(runtime, "rules"), {
      configure: async () => {
        const store = await openFleetStore({
          dataDir: config.shipper.data_dir,
          postgres: settings.postgres,
          resolvePath: config.resolvePath,
          clock: runtime.clock,
        });
        this.#session = new RuleSession(deps, settings, store);
      },
      activate: () => this.#session?.activate(),
      deactivate: () => this.#session?.deactivate(),
      cleanup: close,
      shutdown: close,
      recover: close,
    });
  }

  /** Undefined while the nodes are not configured. */
  get store(): FleetStore | undefined {
    return this.#session?.writer.store;
  }

  configured(
    source: string,
    { recorded, partitioned }: Pick<Source, "recorded" | "partitioned">,
  ): void {
    this.#session?.traits.set(source, { recorded, partitioned });
  }

  claim(source: string, channel: RoutedChannel): Claim | undefined {
    if (isAboutFiles(source)) return undefined;
    const { rule_sources, heartbeat_sources } = this.#settings;
    const isJudged = rule_sources?.includes(source) ?? true;
    const isRegistered = heartbeat_sources?.includes(source) ?? true;
    // A shared Source parses the readings of its Records itself.
    const hasReadings =
      this.#session?.traits.get(source)?.partitioned || this.#channels.mayHaveReadings(channel);
    if (hasReadings && (isJudged || isRegistered)) return "seen";
    return isJudged && this.#channels.isListenedTo(channel) ? "seen" : undefined;
  }

  heldBack(source: string, isHeld: boolean): void {
    this.#session?.heldBack(source, isHeld);
  }

  see(
    source: string,
    records: readonly RoutedRecord[],
    given?: SourceBatch,
  ): Promise<void> | undefined {
    const session = this.#session;
    if (session && isAboutFiles(source)) return linkFiles(source, records, session.writer);
    const turn = source === ALERTS_SOURCE ? session?.barrier.turnOfAlerts() : undefined;
    const see = (): Promise<void> | undefined => session?.see(source, records, given);
    return turn ? turn.then(see) : see();
  }

  passed(records: readonly RoutedRecord[]): void {
    this.#session?.barrier.passed(records);
  }

  ended(): Promise<void> | undefined {
    return this.#session?.barrier.published();
  }

  async settled(stopped: AbortSignal): Promise<void> {
    await this.#session?.settled(stopped).catch((error) => {
      if (!stopped.aborted) throw error;
    });
  }
}
