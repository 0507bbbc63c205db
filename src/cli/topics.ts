import type { Command } from "commander";
import { readGraph, type TopicInfo, topicsOf } from "../protocols/ros/graph.js";
import { isHidden } from "../protocols/ros/keys.js";
import type { Entity, Qos } from "../protocols/ros/tokens.js";
import { type Cell, print, printTable } from "./output.js";
import {
  type Router,
  type RouterOptions,
  routerOf,
  withRouterOptions,
  withSession,
} from "./router-options.js";

interface TopicsOptions extends RouterOptions {
  readonly all?: boolean;
  readonly json?: boolean;
}

function qosText({ reliability, durability, history, depth }: Qos): string {
  return `${reliability} ${durability} ${history === "keep_all" ? history : `depth=${depth}`}`;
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

function whyNothing({ endpoint, domain }: Router, entities: Entity[], unlisted: number): string {
  const others = new Set(entities.map((entity) => entity.domain).filter((id) => id !== domain));
  const ids = [...others].sort((a, b) => a - b);
  const lines = [
    `dc-engine: the router at ${endpoint} answers, but nothing is published in domain ${domain}.`,
    unlisted > 0 && `Some topics are hidden or have only subscribers: see them with --all.`,
    ids.length > 0
      ? `There are nodes in domain ${ids.join(", ")}: try --domain ${ids[0]}.`
      : "No other domain has nodes either. They may be using another router (--endpoint).",
    "Nodes on DDS are not seen: run them with RMW_IMPLEMENTATION=rmw_zenoh_cpp.",
  ];
  return `${lines.filter(Boolean).join("\n")}\n`;
}

async function topics(options: TopicsOptions): Promise<void> {
  const router = await routerOf(options);
  const entities = await withSession(router, readGraph);
  const known = topicsOf(entities.filter(({ domain }) => domain === router.domain));
  const listed = known.filter(
    ({ name, publishers }) => options.all || (publishers.length > 0 && !isHidden(name)),
  );
  if (listed.length === 0) process.stderr.write(whyNothing(router, entities, known.length));
  else if (options.json) await print(listed.map(jsonOf).join(""));
  else {
    await printTable(
      ["topic", "type", "publishers", "subscribers", "qos", "published by"],
      listed.map(rowOf),
    );
  }
}

export function register(program: Command): void {
  withRouterOptions(program.command("topics"))
    .description("list the ROS 2 topics that are being published, with types and QoS")
    .option("--all", "also list hidden topics, and those without a publisher")
    .action(topics);
}
