/** What participants and endpoints announce about themselves, in SPDP and SEDP. */
import type { Qos } from "../../record/qos.js";
import {
  counted,
  type Data,
  Entity,
  FieldReader,
  guidOf,
  type ParameterList,
  type Prefix,
  parameter,
  parameterList,
  prefixOf,
  sequenceBytes,
  u32,
  Vendor,
} from "./wire.js";

const Pid = {
  lease: 0x02,
  topic: 0x05,
  type: 0x07,
  domain: 0x0f,
  version: 0x15,
  vendor: 0x16,
  reliability: 0x1a,
  durability: 0x1d,
  partition: 0x29,
  userData: 0x2c,
  endpointLocator: 0x2f,
  dataLocator: 0x31,
  discoveryLocator: 0x32,
  discoveryGroup: 0x33,
  history: 0x40,
  participantGuid: 0x50,
  builtinEndpoints: 0x58,
  properties: 0x59,
  endpointGuid: 0x5a,
  keyHash: 0x70,
  status: 0x71,
  relatedSample: 0x83,
  identityToken: 0x1001,
  /** Older releases of Fast DDS, such as Humble's, know only this in place of `relatedSample`. */
  fastDdsRelatedSample: 0x800f,
} as const;

const UDP_V4 = 1;
const LITTLE_ENDIAN_LIST: Buffer = Buffer.from([0, 3, 0, 0]);
const DISPOSED_AND_UNREGISTERED: Buffer = Buffer.from([0, 0, 0, 3]);
/** An announcer and a detector of participants, of publications and of subscriptions. */
const SIMPLE_DISCOVERY = 0x3f;
const DEFAULT_LEASE_MS = 100_000;

/** These bound what one announcement can make us keep. */
const LOCATORS_MAX = 16;
const TEXT_LENGTH_MAX = 1024;

export interface Locator {
  readonly address: string;
  readonly port: number;
}

export interface ParticipantData {
  readonly prefix: Prefix;
  readonly vendor: number;
  readonly domain?: number;
  readonly leaseMs: number;
  /** Only those of UDP over IPv4. */
  readonly discoveryLocators: readonly Locator[];
  readonly dataLocators: readonly Locator[];
  /** The participant listens on the multicast port. */
  readonly hasGroup?: boolean;
  /** The participant uses DDS Security. */
  readonly isSecured?: boolean;
}

export interface EndpointData {
  readonly guid: string;
  readonly isWriter: boolean;
  readonly topic: string;
  readonly type: string;
  /** A depth of 0 means that the history was not announced. */
  readonly qos: Qos;
  readonly userData: string;
  /** These replace the participant's. */
  readonly locators: readonly Locator[];
}

export interface SampleIdentity {
  readonly guid: string;
  readonly sequence: number;
}

/** Throws a RangeError, as every function here does for malformed input. */
function listIn(payload: Buffer): ParameterList {
  return new FieldReader(payload, ((payload[1] ?? 0) & 1) === 1, 4).parameters();
}

function required(list: ParameterList, id: number): FieldReader {
  const value = list.one(id);
  if (!value) throw new RangeError(`the parameter ${id} is missing`);
  return value;
}

function locatorsIn(list: ParameterList, id: number): Locator[] {
  const locators = list.all(id).flatMap((fields) => {
    const [kind, port] = [fields.u32(), fields.u32()];
    const address = fields.bytes(16).subarray(12);
    const isUnicast = (address[0] as number) > 0 && (address[0] as number) < 224;
    const isUsable = kind === UDP_V4 && isUnicast && port > 0 && port <= 0xffff;
    return isUsable ? [{ address: address.join("."), port }] : [];
  });
  return locators.slice(0, LOCATORS_MAX);
}

function textIn(fields: FieldReader | undefined): string {
  const text = fields?.text() ?? "";
  if (text.length > TEXT_LENGTH_MAX) throw new RangeError("a name is too long");
  return text;
}

/** The GUID of the participant or endpoint that has left. Undefined for any other announcement. */
export function departureIn({
  inlineQos,
  payload,
  isKey,
}: Pick<Data, "inlineQos" | "payload" | "isKey">): string | undefined {
  if (!isKey && !inlineQos?.one(Pid.status)?.bytes(4)[3]) return undefined;
  const hashed = inlineQos?.one(Pid.keyHash);
  if (hashed) return hashed.hex(16);
  const key = listIn(payload);
  return (key.one(Pid.endpointGuid) ?? required(key, Pid.participantGuid)).hex(16);
}

export function participantIn(payload: Buffer): ParticipantData {
  const list = listIn(payload);
  const lease = list.one(Pid.lease);
  return {
    prefix: required(list, Pid.participantGuid).hex(12),
    vendor: list.one(Pid.vendor)?.bytes(2).readUInt16BE() ?? Vendor.unknown,
    domain: list.one(Pid.domain)?.u32(),
    leaseMs: lease ? 1000 * (lease.u32() + lease.u32() / 2 ** 32) : DEFAULT_LEASE_MS,
    discoveryLocators: locatorsIn(list, Pid.discoveryLocator),
    dataLocators: locatorsIn(list, Pid.dataLocator),
    hasGroup: list.one(Pid.discoveryGroup) !== undefined,
    isSecured: list.one(Pid.identityToken) !== undefined,
  };
}

function isInDefaultPartition(list: ParameterList): boolean {
  const names = list.one(Pid.partition);
  const count = names?.u32() ?? 0;
  for (let index = 0; index < count; index++) if (/^\**$/.test(textIn(names))) return true;
  return count === 0;
}

/** Undefined for an endpoint in a named partition, which no ROS node can reach. */
export function endpointIn(
  payload: Buffer,
  isWriter: boolean,
  vendorOf: (prefix: Prefix) => number | undefined,
): EndpointData | undefined {
  const list = listIn(payload);
  if (!isInDefaultPartition(list)) return undefined;
  const guid = required(list, Pid.endpointGuid).hex(16);
  const reliability = list.one(Pid.reliability)?.u32();
  const history = list.one(Pid.history);
  // Others leave out only the default history. Fast DDS 2 leaves out every history.
  const unstatedDepth = vendorOf(prefixOf(guid)) === Vendor.fastDds ? 0 : 1;
  const qos: Qos = {
    reliability: (reliability ? reliability > 1 : isWriter) ? "reliable" : "best_effort",
    durability: list.one(Pid.durability)?.u32() ? "transient_local" : "volatile",
    history: history?.u32() ? "keep_all" : "keep_last",
    depth: history ? Math.max(0, history.u32() | 0) : unstatedDepth,
  };
  return {
    ...{ guid, isWriter, qos },
    topic: textIn(required(list, Pid.topic)),
    type: textIn(required(list, Pid.type)),
    userData: list.one(Pid.userData)?.text().slice(0, TEXT_LENGTH_MAX) ?? "",
    locators: locatorsIn(list, Pid.endpointLocator),
  };
}

export function relatedSampleIn(inlineQos: ParameterList | undefined): SampleIdentity | undefined {
  const fields = inlineQos?.one(Pid.relatedSample) ?? inlineQos?.one(Pid.fastDdsRelatedSample);
  if (!fields || fields.left < 24) return undefined;
  return { guid: fields.hex(16), sequence: (fields.u32() | 0) * 2 ** 32 + fields.u32() };
}

// Writing

function guidParameter(id: number, guid: string): Buffer {
  return parameter(id, Buffer.from(guid, "hex"));
}

function locatorParameters(id: number, locators: readonly Locator[]): Buffer[] {
  return locators.map(({ address, port }) =>
    parameter(id, u32(UDP_V4, port, 0, 0, 0), Buffer.from(address.split(".").map(Number))),
  );
}

function relatedSampleParameter({ guid, sequence }: SampleIdentity): Buffer {
  const value = [Buffer.from(guid, "hex"), sequenceBytes(sequence)];
  return Buffer.concat(
    [Pid.relatedSample, Pid.fastDdsRelatedSample].map((id) => parameter(id, ...value)),
  );
}

export function relatedSampleQos(related: SampleIdentity): Buffer {
  return parameterList([relatedSampleParameter(related)]);
}

/** The inline QoS of an announcement. A Discovery Server drops one that does not name itself. */
export function announcementQos(about: string, own: SampleIdentity, hasLeft: boolean): Buffer {
  const status = hasLeft ? [parameter(Pid.status, DISPOSED_AND_UNREGISTERED)] : [];
  return parameterList([guidParameter(Pid.keyHash, about), ...status, relatedSampleParameter(own)]);
}

/** With Fast DDS's vendor id, this asks a Discovery Server for the whole graph. */
export function participantPayload(participant: ParticipantData): Buffer {
  const { prefix, vendor, domain = 0, leaseMs, discoveryLocators, dataLocators } = participant;
  const superClient = ["PARTICIPANT_TYPE\0", "SUPER_CLIENT\0", "DS_VERSION\0", "2.0\0"];
  const list = parameterList([
    parameter(Pid.version, Buffer.from([2, 3])),
    parameter(Pid.vendor, Buffer.from([vendor >> 8, vendor & 0xff])),
    guidParameter(Pid.participantGuid, guidOf(prefix, Entity.participant)),
    ...locatorParameters(Pid.discoveryLocator, discoveryLocators),
    ...locatorParameters(Pid.dataLocator, dataLocators),
    parameter(Pid.lease, u32(leaseMs / 1000, ((leaseMs % 1000) / 1000) * 2 ** 32)),
    parameter(Pid.builtinEndpoints, u32(SIMPLE_DISCOVERY)),
    parameter(Pid.userData, counted("enclave=/;")),
    vendor === Vendor.fastDds
      ? parameter(Pid.properties, u32(superClient.length / 2), ...superClient.map(counted))
      : parameter(Pid.domain, u32(domain)),
  ]);
  return Buffer.concat([LITTLE_ENDIAN_LIST, list]);
}

export function endpointPayload({
  guid,
  topic,
  type,
  qos,
  userData,
  locators,
}: EndpointData): Buffer {
  const list = parameterList([
    guidParameter(Pid.endpointGuid, guid),
    guidParameter(Pid.participantGuid, guidOf(prefixOf(guid), Entity.participant)),
    parameter(Pid.topic, counted(`${topic}\0`)),
    parameter(Pid.type, counted(`${type}\0`)),
    parameter(Pid.reliability, u32(qos.reliability === "reliable" ? 2 : 1, 0, 0)),
    parameter(Pid.durability, u32(qos.durability === "transient_local" ? 1 : 0)),
    parameter(Pid.history, u32(qos.history === "keep_all" ? 1 : 0, Math.max(1, qos.depth))),
    parameter(Pid.userData, counted(userData)),
    ...locatorParameters(Pid.endpointLocator, locators),
  ]);
  return Buffer.concat([LITTLE_ENDIAN_LIST, list]);
}
