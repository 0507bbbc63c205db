import type { Command } from "commander";
import { isHidden, type TypedName } from "../protocols/ros/names.js";
import type { GraphEndpoint, RosTransport } from "../protocols/ros/transport.js";
import type { Qos } from "../record/qos.js";
import { type Cell, print, printTable, warn } from "./output.js";
import { type RosOptions, rosPlaceOf, withRosOptions, withTransport } from "./ros-options.js";

interface Participant {
  readonly node: string;
  readonly qos: Qos;
}

interface TopicInfo extends TypedName {
  readonly publishers: Participant[];
  readonly subscribers: Participant[];
}

/** One entry for each topic and type hash, in order of name. */
function topicsOf(endpoints: readonly GraphEndpoint[]): TopicInfo[] {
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

interface TopicsOptions extends RosOptions {
  readonly all?: boolean;
  readonly json?: boolean;
}

function qosText({ reliability, durability, history, depth }: Qos): string {
  const kept = history === "keep_all" ? ` ${history}` : depth > 0 ? ` depth=${depth}` : "";
  return `${reliability} ${durability}${kept}`;
}

function rowOf({ name, type, publishers, subscribers }: TopicInfo): Cell[] {
  const distinct = (texts: string[]): string => [...new Set(texts)].join(", ");
  const qos = distinct(publishers.map((publisher) => qosText(publisher.qos)));
  const nodes = distinct(publishers.map(({ node }) => node));
  return [name, type, publishers.length, subscribers.length, qos, nodes];
}

function jsonOf({ name, type, typeHash, publishers, subscribers }: TopicInfo): string {
  return `${JSON.stringify({ topic: name, type, type_hash: typeHash, publishers, subscribers })}\n`;
}

async function list(transport: RosTransport, options: TopicsOptions): Promise<void> {
  await transport.discover();
  transport.ended.throwIfAborted();
  const known = topicsOf(transport.graph());
  const listed = known.filter(
    ({ name, publishers }) => options.all || (publishers.length > 0 && !isHidden(name)),
  );
  const problems = await transport.problems();
  if (listed.length === 0) {
    const unlisted =
      known.length > 0
        ? ["Some topics are hidden or have only subscribers: see them with --all."]
        : [];
    const lines = [...unlisted, ...problems, ...(await transport.hints())];
    process.stderr.write(
      `dc-engine: nothing is published ${transport.place}.\n${lines.join("\n")}\n`,
    );
    return;
  }
  const head = ["topic", "type", "publishers", "subscribers", "qos", "published by"];
  await (options.json ? print(listed.map(jsonOf).join("")) : printTable(head, listed.map(rowOf)));
  problems.forEach(warn);
}

/** As in `ros2 topic list`, the node's name starts with `_`, which hides it. */
async function topics(options: TopicsOptions): Promise<void> {
  await withTransport(await rosPlaceOf(options), "/_dc_engine_topics", (transport) =>
    list(transport, options),
  );
}

export function register(program: Command): void {
  withRosOptions(program.command("topics"))
    .description("list the ROS 2 topics that are being published, with types and QoS")
    .option("--all", "also list hidden topics, and those without a publisher")
    .action(topics);
}
