import { refuse } from "../../../config/faults.js";
import type { Config } from "../../../config/model.js";
import { SILENT_LOG } from "../../../support/logger.js";
import { OutageLog } from "../../../support/outage-log.js";
import { superviseOwnChild } from "../../processes/own-child.js";
import type { ShipperDeps, Shipping } from "../port.js";
import { RemoteShipper } from "./client.js";

/** What a child Shipper parses. */
export interface ChildShipperConfig {
  readonly input: unknown;
  readonly baseDir: string;
  readonly dataDir: string;
  /** The epoch of the one Bridge that it serves. */
  readonly parentEpoch: string;
}

/** The Shipper's part of a configuration. The rest may hold plugins that are objects. */
function childConfigOf(config: Config): Omit<ChildShipperConfig, "parentEpoch"> {
  const { input, baseDir } = config.raw;
  const plugins = [input.plugins ?? []].flat();
  const message =
    "a child process can load a Destination only from a module: give plugins its path";
  const inline = config.destinations.filter(({ definition }) => plugins.includes(definition));
  refuse(
    config,
    inline.map(({ path }) => ({ path: [...path, "kind"], message })),
  );
  // Only the Bridge matches Records to Datasets.
  const datasets = [input.datasets ?? []]
    .flat()
    .map((given) => ({ ...given, match: { topic: "/**" } }));
  const { shutdown_timeout, shipper, destinations } = input;
  const modules = plugins.filter((plugin) => typeof plugin === "string");
  const own = { shutdown_timeout, shipper, destinations, datasets, plugins: modules };
  return { input: own, baseDir, dataDir: config.shipper.data_dir };
}

export function openExternal(deps: ShipperDeps): Shipping {
  const { log, clock } = deps.runtime;
  return new RemoteShipper(deps, new OutageLog(log, clock, "reach the Shipper"));
}

class ChildShipper extends RemoteShipper {
  readonly #stopChild: () => Promise<void>;

  constructor(deps: ShipperDeps) {
    const { config, runtime, deadline } = deps;
    const briefing = childConfigOf(config);
    // The supervision tells of the child's comings and goings, so the link need not.
    super(deps, new OutageLog(SILENT_LOG, runtime.clock, "reach the Shipper"));
    const child = superviseOwnChild(
      {
        name: "the Shipper",
        args: ["shipper"],
        briefing: { ...briefing, parentEpoch: this.epoch } satisfies ChildShipperConfig,
        silenceMs: config.shipper.heartbeat_timeout,
        exited({ failure }): boolean {
          if (failure) deps.failed(failure);
          return false;
        },
      },
      runtime,
    );
    this.#stopChild = () => child.stop(deadline);
  }

  override async stop(): Promise<void> {
    await super.stop();
    await this.#stopChild();
  }
}

export function openChild(deps: ShipperDeps): Shipping {
  return new ChildShipper(deps);
}
