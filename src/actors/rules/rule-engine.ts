import type { SourceEntry } from "../../config/model.js";
import { ALERTS_SOURCE, type RuleEngineSettings } from "../../config/rule-engine.js";
import type { Source } from "../../plugins/api/source.js";
import { openFleetStore } from "../../plugins/fleet-store.js";
import type { Claim, RoutedChannel } from "../../record/routed.js";
import { within } from "../../support/deadline.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { RuleChannels } from "./channels.js";
import { Faults } from "./faults.js";
import { isAboutFiles, linkFiles } from "./file-links.js";
import { RuleSession } from "./session.js";

/** The stage that runs the Rules over the Records of every Source, and keeps the fleet's store up to date. */
export class RuleEngine implements Stage {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly #settings: RuleEngineSettings;
  readonly #traits: StageDeps["traits"];
  /** For `claim`, which `emit` can ask while there is no session. */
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
    const { rule_sources, heartbeat_sources } = this.#settings;
    const isJudged = rule_sources?.includes(source) ?? true;
    const isRegistered = heartbeat_sources?.includes(source) ?? true;
    // A partitioned Source parses the readings of its Records itself.
    const hasReadings =
      this.#traits.get(source)?.partitioned || this.#channels.mayHaveReadings(channel);
    if (hasReadings && (isJudged || isRegistered)) return "seen";
    return isJudged && this.#channels.isListenedTo(channel) ? "seen" : undefined;
  }

  beforeAppend(batch: StageBatch): Promise<void> | undefined {
    const { source, records } = batch;
    const session = this.#session;
    if (session && isAboutFiles(source)) return linkFiles(source, records, session.writer);
    const turn = source === ALERTS_SOURCE ? session?.barrier.turnOfAlerts() : undefined;
    return turn ? turn.then(() => session?.evaluate(batch)) : session?.evaluate(batch);
  }

  afterLastBatch(): Promise<void> | undefined {
    return this.#session?.barrier.published();
  }

  async settled(stopped: AbortSignal): Promise<void> {
    await this.#session?.settled(stopped).catch((error) => {
      if (!stopped.aborted) throw error;
    });
  }
}
