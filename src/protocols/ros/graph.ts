import type { Qos } from "../../record/qos.js";
import type { TypedName } from "./names.js";
import type { GraphEndpoint } from "./transport.js";

interface Participant {
  readonly node: string;
  readonly qos: Qos;
}

export interface TopicInfo extends TypedName {
  readonly publishers: Participant[];
  readonly subscribers: Participant[];
}

/** One entry for each topic and type hash, in order of name. */
export function topicsOf(endpoints: readonly GraphEndpoint[]): TopicInfo[] {
  const topics = new Map<string, TopicInfo>();
  const byNode = endpoints.toSorted((a, b) => a.node.localeCompare(b.node));
  for (const { node, kind, name, type, typeHash, qos } of byNode) {
    if (kind !== "publisher" && kind !== "subscription") continue;
    const id = `${name} ${type} ${typeHash}`;
    const topic = topics.get(id) ?? { name, type, typeHash, publishers: [], subscribers: [] };
    topics.set(id, topic);
    const side = kind === "publisher" ? topic.publishers : topic.subscribers;
    side.push({ node, qos });
  }
  return [...topics].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, topic]) => topic);
}
