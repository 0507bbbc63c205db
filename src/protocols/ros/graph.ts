import type { ZenohSession } from "../zenoh/session.js";
import type { TypedName } from "./keys.js";
import { type Entity, graphKeyExpr, parseToken, type Qos } from "./tokens.js";

interface Participant {
  readonly node: string;
  readonly qos: Qos;
}

export interface TopicInfo extends TypedName {
  readonly publishers: Participant[];
  readonly subscribers: Participant[];
}

/** The nodes and endpoints that the router knows now, in every domain. */
export async function readGraph(session: ZenohSession): Promise<Entity[]> {
  const tokens = new Set<string>();
  await session.watchTokens(graphKeyExpr(), (key, alive) => {
    if (alive) tokens.add(key);
    else tokens.delete(key);
  });
  session.ended.throwIfAborted();
  return [...tokens].flatMap((key) => parseToken(key) ?? []);
}

/** One entry for each topic and type hash, in order of name. */
export function topicsOf(entities: readonly Entity[]): TopicInfo[] {
  const topics = new Map<string, TopicInfo>();
  const byNode = entities.toSorted((a, b) => a.nodeName.localeCompare(b.nodeName));
  for (const { nodeName, endpoint } of byNode) {
    if (endpoint?.kind !== "publisher" && endpoint?.kind !== "subscription") continue;
    const { name, type, typeHash, qos } = endpoint;
    const id = `${name} ${type} ${typeHash}`;
    const topic = topics.get(id) ?? { name, type, typeHash, publishers: [], subscribers: [] };
    topics.set(id, topic);
    const side = endpoint.kind === "publisher" ? topic.publishers : topic.subscribers;
    side.push({ node: nodeName, qos });
  }
  return [...topics].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, topic]) => topic);
}
