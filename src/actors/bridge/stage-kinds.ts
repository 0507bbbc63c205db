/** The stages that a configuration can have. Each one's code is loaded only when it is needed. */
import { linkSettings } from "../../config/changes.js";
import { isMapping } from "../../config/mapping.js";
import type { Config } from "../../config/model.js";
import type { BlackBox } from "../black-box/black-box.js";
import type { LinkStage } from "../link/link-stage.js";
import type { StageDeps, Stages } from "./stage.js";

export interface BridgeStages extends Stages {
  readonly blackBox?: BlackBox;
  readonly links?: LinkStage;
}

export type StageName = keyof BridgeStages;

/**
 * When a reload replaces a stage: before any Source is stopped; while the Sources that hold on to it
 * are down; or while all batches wait, since the stage would miss them.
 */
export type Turn = "first" | "withSources" | "inPause";

interface StageKind<Name extends StageName> {
  /** The stage's name for the user. */
  readonly part: string;
  readonly replaced: Turn;
  /** All that the stage reads of the configuration. Undefined when it is not needed. */
  settings(config: Config): unknown;
  /** The new stage opens nothing yet. */
  create(deps: StageDeps): Promise<NonNullable<BridgeStages[Name]>>;
}

/** A stage that goes by a recording's time learns of the recordings when it starts. */
function recordings({ sources }: Config): unknown {
  return sources.filter(({ config }) => isMapping(config) && config.paths !== undefined);
}

/** In the order in which they feed each other. */
export const STAGE_KINDS: { readonly [Name in StageName]-?: StageKind<Name> } = {
  measurements: {
    part: "measurements",
    replaced: "inPause",
    settings(config) {
      const { collectors, enrich, ros } = config;
      return collectors.length > 0 ? [collectors, enrich, ros, recordings(config)] : undefined;
    },
    create: async (deps) => new (await import("../measurements/collection.js")).Collection(deps),
  },
  rules: {
    part: "rules",
    replaced: "inPause",
    settings(config) {
      const kinds = new Set(config.sources.map(({ definition }) => definition.kind));
      return config.ruleEngine && [config.ruleEngine, kinds, recordings(config)];
    },
    create: async (deps) => new (await import("../rules/rule-engine.js")).RuleEngine(deps),
  },
  blackBox: {
    part: "captures",
    replaced: "inPause",
    settings(config) {
      const { captures, files, shipper } = config;
      return (
        captures && [captures, files?.inputs, shipper.lanes, shipper.min_free, recordings(config)]
      );
    },
    create: async (deps) => new (await import("../black-box/black-box.js")).BlackBox(deps),
  },
  links: {
    part: "links",
    replaced: "withSources",
    settings: linkSettings,
    create: async (deps) => new (await import("../link/link-stage.js")).LinkStage(deps),
  },
  uploads: {
    part: "uploader",
    replaced: "first",
    settings(config) {
      const { files, enrich, shipper } = config;
      const folders = config.sources.filter(({ definition }) => definition.kind === "directory");
      return files && [files, enrich.custom_keys, shipper.min_free, folders];
    },
    create: async (deps) => new (await import("../uploads/uploads.js")).Uploads(deps),
  },
};

export const STAGE_NAMES = Object.keys(STAGE_KINDS) as readonly StageName[];
