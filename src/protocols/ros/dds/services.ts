/**
 * A service is a topic of requests and a topic of replies. Fast DDS ties a reply to its request in
 * the inline QoS, and Cyclone in 16 bytes before the message, so the peer's vendor decides the form.
 */
import { randomBytes } from "node:crypto";
import { USUAL_QOS } from "../../../record/qos.js";
import { Deadline } from "../../../support/deadline.js";
import type { DdsSample } from "../../rtps/sample-pack.js";
import type { DdsEndpoint } from "../../rtps/thread-messages.js";
import { prefixOf, Vendor } from "../../rtps/wire.js";
import type { Service, ServiceHandler } from "../transport.js";
import { type DdsName, ddsNameOf } from "./graph.js";
import type { DdsNode, OnSample } from "./node.js";

const CDR_HEADER_BYTES = 4;
/** Eight bytes of the client's id, and the request's number. */
const CYCLONE_ID_BYTES = 16;
/** Fast DDS writes this in a request, in place of the number of a related sample. */
const UNKNOWN_SEQUENCE: number = -(2 ** 32);
/** A request can come before we know the reader that waits for its reply. */
const REPLY_READER_WAIT_MS = 2000;
const REQUESTS_MAX = 256;

function namesOf(service: Service, userData: string): [requests: DdsName, replies: DdsName] {
  const { name, type, requestHash, responseHash } = service;
  const withId = (one: DdsName): DdsName => ({ ...one, userData: one.userData + userData });
  return [
    withId(ddsNameOf(`rq${name}Request`, `${type}_Request`, requestHash)),
    withId(ddsNameOf(`rr${name}Reply`, `${type}_Response`, responseHash)),
  ];
}

/** rmw_cyclonedds pairs the two endpoints of a client or a server by an id in their user data. */
function newId(key: "clientid" | "serviceid"): string {
  return `${key}=${Array.from(randomBytes(16), (byte) => byte.toString(16).padStart(2, "0")).join(".")};`;
}

function addReader(node: DdsNode, name: DdsName, onSample: OnSample): number {
  return node.addReader(
    { ...name, wantsHistory: false, firstReader: USUAL_QOS, isFixed: true },
    onSample,
  );
}

function withCycloneId(payload: Uint8Array, id: Uint8Array): Buffer {
  return Buffer.concat([
    payload.subarray(0, CDR_HEADER_BYTES),
    id,
    payload.subarray(CDR_HEADER_BYTES),
  ]);
}

function splitCycloneId(payload: Uint8Array): [id: Buffer, message: Buffer] {
  const end = CDR_HEADER_BYTES + CYCLONE_ID_BYTES;
  const message = Buffer.concat([payload.subarray(0, CDR_HEADER_BYTES), payload.subarray(end)]);
  return [Buffer.from(payload.subarray(CDR_HEADER_BYTES, end)), message];
}

/** Undefined when the signal aborts first. */
async function waitFor<Value>(
  node: DdsNode,
  signal: AbortSignal,
  look: () => Value | undefined,
): Promise<Value | undefined> {
  await node.changed.until(() => look() !== undefined, signal);
  return look();
}

export function serveOnDds(node: DdsNode, service: Service, handler: ServiceHandler): () => void {
  const [requests, replies] = namesOf(service, newId("serviceid"));
  const writer = node.addWriter(replies, USUAL_QOS);
  let open = 0;
  const answer = async (sample: DdsSample, client: DdsEndpoint): Promise<void> => {
    const { sequence, related, payload } = sample;
    const to = prefixOf(client.guid);
    const isCyclone = client.vendor === Vendor.cyclone;
    const [id, request] = isCyclone ? splitCycloneId(payload) : [undefined, Buffer.from(payload)];
    const reply = await handler(request);
    const clientId = /clientid=[^;]*/.exec(client.userData)?.[0] ?? "";
    const isReplyReader = ({ guid, topic, isWriter, userData }: DdsEndpoint): boolean =>
      related && related.guid !== client.guid
        ? guid === related.guid
        : !isWriter &&
          topic === replies.topic &&
          prefixOf(guid) === to &&
          userData.includes(clientId);
    const deadline = new Deadline(node.clock, REPLY_READER_WAIT_MS, node.participant.ended);
    await waitFor(node, deadline.signal, () => node.find(isReplyReader));
    deadline.clear();
    if (id) node.write(writer, { to: [to], payload: withCycloneId(reply, id) });
    else
      node.write(writer, {
        to: [to],
        payload: reply,
        related: { guid: related?.guid ?? client.guid, sequence },
      });
  };
  const reader = addReader(node, requests, (sample, client) => {
    if (open >= REQUESTS_MAX) return;
    open++;
    // A request that the handler cannot take gets no reply, as from a ROS node.
    void answer(sample, client)
      .catch(() => undefined)
      .then(() => open--);
  });
  return () => {
    node.remove(reader);
    node.remove(writer);
  };
}

/** Each call has a reader and a writer of its own, so any reply that names them is its reply. */
export async function callOnDds(
  node: DdsNode,
  service: Service,
  request: Uint8Array,
  timeoutMs: number,
): Promise<Uint8Array | undefined> {
  const [requests, replies] = namesOf(service, newId("clientid"));
  const cycloneId = Buffer.concat([randomBytes(8), Buffer.from([1, 0, 0, 0, 0, 0, 0, 0])]);
  const deadline = new Deadline(node.clock, timeoutMs, node.participant.ended);
  const { signal } = deadline;
  let reply: Uint8Array | undefined;
  const reader = addReader(node, replies, ({ related, payload }, server) => {
    if (server.vendor === Vendor.cyclone) {
      const [id, message] = splitCycloneId(payload);
      if (id.equals(cycloneId)) reply ??= message;
    } else if (related && [node.guidOf(reader), node.guidOf(writer)].includes(related.guid)) {
      reply ??= Buffer.from(payload);
    }
    node.changed.notify();
  });
  const writer = node.addWriter(requests, USUAL_QOS);
  try {
    const isServer = ({ isWriter, topic, type }: DdsEndpoint): boolean =>
      !isWriter && topic === requests.topic && type === requests.type;
    const server = await waitFor(node, signal, () => node.find(isServer));
    const guid = await waitFor(node, signal, () => node.guidOf(reader));
    if (!server || !guid) return undefined;
    const to = prefixOf(server.guid);
    // A server drops its reply if it does not know our reader yet.
    await node.participant.ask("acknowledged", timeoutMs / 2, to);
    const isCyclone = server.vendor === Vendor.cyclone;
    if (isCyclone) node.write(writer, { to: [to], payload: withCycloneId(request, cycloneId) });
    else
      node.write(writer, {
        to: [to],
        payload: request,
        related: { guid, sequence: UNKNOWN_SEQUENCE },
      });
    return await waitFor(node, signal, () => reply);
  } finally {
    deadline.clear();
    node.remove(writer);
    node.remove(reader);
  }
}
