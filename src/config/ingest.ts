/** The settings of an engine that robots can link to: one with a `forward` Source. */
import { FETCHES_TOPIC } from "../record/fetch.js";
import { HEALTH_TOPIC, LINK_SOURCE } from "../record/health.js";
import { matchesTopic } from "../record/record.js";
import type { SectionInput } from "./entries.js";
import type { StageTopics } from "./entry-types.js";
import { type FetchSettings, fetchKeys } from "./fetches.js";
import { reservedIdFaults } from "./id-faults.js";
import { inputNames } from "./inputs.js";

export interface IngestSettings extends StageTopics {
  /** Whether it makes Records of its links. A mere relay of `/**` passes on only what it is sent. */
  readonly publishes: boolean;
  readonly fetches: FetchSettings;
}

/** Undefined without a `forward` Source. */
export function ingestOf({ keys, sources, faults }: SectionInput): IngestSettings | undefined {
  const servers = sources.filter(({ definition }) => definition.kind === "forward");
  if (servers.length === 0) {
    const message = "fetches are a server's, which has a forward Source; a robot has allow_fetch";
    if (keys.fetches) faults.push({ path: ["fetches"], message });
    return undefined;
  }
  const fetches = keys.fetches ?? fetchKeys.parse({});
  if (fetches.on_alert.length > 0 && !keys.fleet && !keys.rules?.length) {
    faults.push({ path: ["fetches", "on_alert"], message: "it needs Alerts: add fleet: {}" });
  }
  const named = [
    ...(keys.destinations ?? []).flatMap(inputNames),
    ...keys.datasets.map(({ match }) => match.topic),
  ].filter((topic) => topic.startsWith("/dc/"));
  const publishes =
    keys.fleet !== undefined ||
    servers.some(({ config }) => (config as { tokens?: boolean }).tokens) ||
    [HEALTH_TOPIC, FETCHES_TOPIC].some((own) => named.some((topic) => matchesTopic(topic, own)));
  if (!publishes) return { publishes, fetches, inputs: [] };
  faults.push(...reservedIdFaults(keys, LINK_SOURCE, HEALTH_TOPIC));
  return { publishes, fetches, inputs: [], outputs: { [LINK_SOURCE]: HEALTH_TOPIC } };
}
