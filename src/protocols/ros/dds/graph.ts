/** The ROS graph as DDS shows it: names in topics and types, and nodes on `ros_discovery_info`. */
import { encoderFor } from "../../../formats/cdr/encoder.js";
import { SECTION_RULE } from "../../../formats/msg/syntax.js";
import { typeHash } from "../../../formats/msg/type-hash.js";
import { codecFor } from "../../../formats/payload.js";
import type { Schema } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import type { EndpointData } from "../../rtps/announcements.js";
import { Entity, guidOf, type Prefix } from "../../rtps/wire.js";
import { ddsTypeName, NO_TYPE_HASH, nameFault, rosTypeName, type TypedName } from "../names.js";
import type { Endpoint } from "../transport.js";

/** What ROS calls the node of an endpoint that no node lists. */
export const UNKNOWN_NODE = "/_NODE_NAME_UNKNOWN_";

export type DdsName = Pick<EndpointData, "topic" | "type" | "userData">;

/** rmw_cyclonedds logs a warning for each endpoint that has no type hash. */
export function ddsNameOf(topic: string, type: string, hash: string): DdsName {
  return {
    topic,
    type: ddsTypeName(type),
    userData: hash === NO_TYPE_HASH ? "" : `typehash=${hash};`,
  };
}

export function topicNameOf({ name, type, typeHash }: TypedName): DdsName {
  return ddsNameOf(`rt${name}`, type, typeHash);
}

export function typeHashIn({ userData }: Pick<EndpointData, "userData">): string {
  return /(?:^|;)typehash=(RIHS01_[0-9a-f]{64})/.exec(userData)?.[1] ?? NO_TYPE_HASH;
}

/** Undefined for what is not ROS's. A service shows as the two ends of its request topic. */
export function rosEndpointOf(endpoint: EndpointData): Endpoint | undefined {
  const { topic, isWriter, qos } = endpoint;
  const [, message, service] = /^(?:rt(\/.*)|rq(\/.*)Request)$/.exec(topic) ?? [];
  const name = message ?? service;
  const type = rosTypeName(endpoint.type);
  if (name === undefined || type === undefined || nameFault(name)) return undefined;
  const typeHash = typeHashIn(endpoint);
  if (message) return { kind: isWriter ? "publisher" : "subscription", name, type, typeHash, qos };
  return {
    kind: isWriter ? "client" : "server",
    name,
    type: type.replace(/_Request$/, ""),
    typeHash,
    qos,
  };
}

function nodesSchemaOf(gidBytes: number): Schema {
  const text = [
    "Gid gid\nNodeEntitiesInfo[] node_entities_info_seq",
    `MSG: rmw_dds_common/Gid\nchar[${gidBytes}] data`,
    "MSG: rmw_dds_common/NodeEntitiesInfo\nstring<=256 node_namespace\nstring<=256 node_name\nGid[] reader_gid_seq\nGid[] writer_gid_seq",
  ].join(`\n${SECTION_RULE}\n`);
  return { name: "rmw_dds_common/msg/ParticipantEntitiesInfo", encoding: "ros2msg", text };
}

const GUID_BYTES = 16;
const HUMBLE_GID_BYTES = 24;
const NODES_SCHEMA: Schema = nodesSchemaOf(GUID_BYTES);
const HUMBLE_NODES_SCHEMA: Schema = nodesSchemaOf(HUMBLE_GID_BYTES);

export const NODES_TOPIC: DdsName = ddsNameOf(
  "ros_discovery_info",
  NODES_SCHEMA.name,
  typeHash(NODES_SCHEMA),
);

interface Gid {
  readonly data: Uint8Array;
}

interface NodesMessage {
  readonly node_entities_info_seq: readonly {
    readonly node_namespace: string;
    readonly node_name: string;
    readonly reader_gid_seq: readonly Gid[];
    readonly writer_gid_seq: readonly Gid[];
  }[];
}

/** By GUID: the node of each endpoint of one participant. Empty for a message that does not fit. */
export function nodesIn(payload: Uint8Array, isHumble: boolean): Map<string, string> {
  const nodes = new Map<string, string>();
  try {
    const schema = isHumble ? HUMBLE_NODES_SCHEMA : NODES_SCHEMA;
    const message = codecFor({ encoding: "cdr", schema }).decode(payload) as NodesMessage;
    for (const node of message.node_entities_info_seq) {
      const name = `${node.node_namespace.replace(/\/$/, "")}/${node.node_name}`;
      for (const { data } of [...node.reader_gid_seq, ...node.writer_gid_seq]) {
        nodes.set(Buffer.from(data).toString("hex", 0, GUID_BYTES), name);
      }
    }
  } catch (error) {
    if (!(error instanceof BadRecordError)) throw error;
  }
  return nodes;
}

/** Our participant's message. A node that is sent the other release's form can run out of memory. */
export function nodesPayload(
  own: { prefix: Prefix; node: string; readers: readonly string[]; writers: readonly string[] },
  isHumble: boolean,
): Uint8Array {
  const gidOf = (guid: string): Gid => ({
    data: Buffer.from(guid.padEnd(2 * (isHumble ? HUMBLE_GID_BYTES : GUID_BYTES), "0"), "hex"),
  });
  const slash = own.node.lastIndexOf("/");
  const node = {
    node_namespace: own.node.slice(0, slash) || "/",
    node_name: own.node.slice(slash + 1, slash + 256),
    reader_gid_seq: own.readers.map(gidOf),
    writer_gid_seq: own.writers.map(gidOf),
  };
  const message = {
    gid: gidOf(guidOf(own.prefix, Entity.participant)),
    node_entities_info_seq: [node],
  };
  return encoderFor(isHumble ? HUMBLE_NODES_SCHEMA : NODES_SCHEMA)(message);
}
