import { RuleChannels } from "../../actors/rules/channels.js";
import { Faults } from "../../actors/rules/faults.js";
import type { Runtime } from "../../actors/runtime.js";
import type { Config } from "../../config/model.js";
import type { RuleEngineSettings } from "../../config/rule-engine.js";
import type { RoutedChannel } from "../../record/routed.js";

/** The robot whose odometry it is, where the message does not say. */
export type OwnerOf = (topic: string, origin: string) => string;

const NO_FLEET: RuleEngineSettings = { rules: [], robots: [], publishes: false };

const CACHED_MAX = 16_384;

/**
 * With a configuration, names robots as the Rules do. Without one, goes by the registered robots.
 */
export function owners(
  { config, runtime }: { readonly config?: Config; readonly runtime: Runtime },
  isRegistered: (id: string) => boolean,
): OwnerOf {
  if (!config) {
    return (topic, origin) => {
      const namespace = /^\/([^/]+)\/./s.exec(topic)?.[1] ?? origin;
      const isNamed = !isRegistered(origin) && topic === `/${namespace}/odom`;
      return isNamed || isRegistered(namespace) ? namespace : origin;
    };
  }
  const channels = new RuleChannels(config, config.ruleEngine ?? NO_FLEET, new Faults(runtime));
  const known = new Map<string, string>();
  return (topic, origin) => {
    const key = JSON.stringify([topic, origin]);
    const owner = known.get(key) ?? channels.useOf({ topic, origin } as RoutedChannel).robot;
    if (known.size < CACHED_MAX) known.set(key, owner);
    return owner;
  };
}
