/** The settings of an engine that robots can link to: one with a `forward` Source. */
import { HEALTH_TOPIC, LINK_SOURCE } from "../record/health.js";
import { matchesTopic } from "../record/record.js";
import type { SectionInput } from "./entries.js";
import type { DestinationEntry, StageTopics } from "./entry-types.js";
import { reservedIdFaults } from "./id-faults.js";

export interface IngestSettings extends StageTopics {
  /** Whether it makes Records of its links. A mere relay of `/**` passes on only what it is sent. */
  readonly publishes: boolean;
}

/** Undefined without a `forward` Source. */
export function ingestOf(
  { keys, sources, faults }: SectionInput,
  destinations: readonly DestinationEntry[],
): IngestSettings | undefined {
  const servers = sources.filter(({ definition }) => definition.kind === "forward");
  if (servers.length === 0) return undefined;
  const named = [
    ...destinations.flatMap(({ inputs }) => inputs),
    ...keys.datasets.map(({ match }) => match.topic),
  ];
  const publishes =
    keys.fleet !== undefined ||
    servers.some(({ config }) => (config as { tokens?: boolean }).tokens) ||
    named.some((topic) => topic.startsWith("/dc/") && matchesTopic(topic, HEALTH_TOPIC));
  if (!publishes) return { publishes, inputs: [] };
  faults.push(...reservedIdFaults(keys, LINK_SOURCE, HEALTH_TOPIC));
  return { publishes, inputs: [], outputs: { [LINK_SOURCE]: HEALTH_TOPIC } };
}
