/** The liveliness tokens from which rmw_zenoh builds the ROS graph. */
import type { Qos } from "../../../record/qos.js";
import { ddsTypeName, nameFault, rosTypeName } from "../names.js";
import type { Endpoint } from "../transport.js";

const KIND_CODES = { publisher: "MP", subscription: "MS", server: "SS", client: "SC" } as const;

type EndpointKind = keyof typeof KIND_CODES;

export interface NodeAddress {
  readonly domain: number;
  readonly sessionId: string;
  readonly nodeId: number;
  /** With its namespace, such as `/robot/imu_driver`. */
  readonly nodeName: string;
}

export interface Entity {
  readonly domain: number;
  readonly sessionId: string;
  readonly nodeName: string;
  /** The token's durability. Before rmw_zenoh 0.2.3, the empty default was `transient_local`. */
  readonly durabilityCode?: string;
  /** Undefined for the node's own token. */
  readonly endpoint: Endpoint | undefined;
}

const ROOT = "@ros2_lv";
/** What rmw_zenoh means by an empty depth. */
const UNSTATED_DEPTH = 42;

const mangle = (name: string): string => name.replaceAll("/", "%");
const unmangle = (chunk: string): string => chunk.replaceAll("%", "/");

export function graphKeyExpr(domain?: number): string {
  return domain === undefined ? `${ROOT}/**` : `${ROOT}/${domain}/**`;
}

function qosText({ reliability, durability, history, depth }: Qos): string {
  const reliable = reliability === "best_effort" ? 2 : "";
  const durable = durability === "transient_local" ? 1 : "";
  return `${reliable}:${durable}:${history === "keep_all" ? 2 : ""},${depth}:,:,:,,`;
}

function parseQos(text: string): Qos {
  const [reliability, durability, kept = ""] = text.split(":");
  const [history, depth = ""] = kept.split(",");
  return {
    reliability: reliability === "2" ? "best_effort" : "reliable",
    durability: durability === "1" ? "transient_local" : "volatile",
    history: history === "2" ? "keep_all" : "keep_last",
    depth: /^\d+$/.test(depth) ? Number(depth) : UNSTATED_DEPTH,
  };
}

function tokenStart(node: NodeAddress, entityId: number, code: string): string {
  const slash = node.nodeName.lastIndexOf("/");
  const namespace = mangle(node.nodeName.slice(0, slash) || "/");
  const ids = [node.domain, node.sessionId, node.nodeId, entityId];
  return [ROOT, ...ids, code, "%", namespace, node.nodeName.slice(slash + 1)].join("/");
}

export function nodeToken(node: NodeAddress): string {
  return tokenStart(node, node.nodeId, "NN");
}

/** With no chunk after the QoS, a subscription makes Lyrical's publishers use the plain key. */
export function endpointToken(node: NodeAddress, entityId: number, endpoint: Endpoint): string {
  const { kind, name, type, typeHash, qos } = endpoint;
  const start = tokenStart(node, entityId, KIND_CODES[kind]);
  return [start, mangle(name), ddsTypeName(type), typeHash, qosText(qos)].join("/");
}

/** Undefined for a token that is not rmw_zenoh's. Chunks after the QoS are ignored. */
export function parseToken(key: string): Entity | undefined {
  const [root, domain = "", sessionId = "", , , code, , namespace = "", node, ...rest] =
    key.split("/");
  if (root !== ROOT || !/^\d+$/.test(domain) || node === undefined) return undefined;
  const nodeName = `${unmangle(namespace).replace(/\/$/, "")}/${node}`;
  if (code === "NN") return { domain: Number(domain), sessionId, nodeName, endpoint: undefined };
  const [mangled = "", ddsName = "", typeHash = "", qos] = rest;
  const kind = (Object.keys(KIND_CODES) as EndpointKind[]).find((one) => KIND_CODES[one] === code);
  const name = unmangle(mangled);
  const type = rosTypeName(ddsName);
  if (!kind || !type || qos === undefined || nameFault(name)) return undefined;
  const endpoint = { kind, name, type, typeHash, qos: parseQos(qos) };
  return {
    domain: Number(domain),
    sessionId,
    nodeName,
    endpoint,
    durabilityCode: qos.split(":")[1],
  };
}
