/** The network messages that a client sends. A key is always sent in full. */
import {
  Body,
  DEFAULT_PRIORITY,
  Declaration,
  Extension,
  Flag,
  InterestOption,
  Network,
} from "./codes.js";
import { idBytes, type Message, ntp64, type Query } from "./session.js";

/** Single bytes, and runs of them. */
export type Parts = readonly (number | Uint8Array)[];

const FULL_KEY: number = Flag.named | Flag.senderMapped;
const NEVER_DROP: Parts = [Extension.qos, DEFAULT_PRIORITY | 0x08];
const TARGET_ALL = 1;
const NO_CONSOLIDATION = 1;
const COMPLETE = 1;
const NO_ENCODING = 0;

export function join(parts: Parts): Buffer {
  const sizeOf = (part: Parts[number]): number => (typeof part === "number" ? 1 : part.length);
  const bytes = Buffer.allocUnsafe(parts.reduce((sum: number, part) => sum + sizeOf(part), 0));
  let at = 0;
  for (const part of parts) {
    if (typeof part === "number") bytes[at] = part;
    else bytes.set(part, at);
    at += sizeOf(part);
  }
  return bytes;
}

export function varint(value: number | bigint): Parts {
  const bytes: number[] = [];
  let rest = BigInt(value);
  for (; rest > 0x7fn && bytes.length < 8; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return [...bytes, Number(rest)];
}

export function blob(bytes: Uint8Array): Parts {
  return [...varint(bytes.length), bytes];
}

const text = (value: string): Parts => blob(Buffer.from(value));
const fullKey = (key: string): Parts => [0, ...text(key)];

/** The header, its fields, and the chain of the extensions that are present. */
export function headed(header: number, fields: Parts, ...optional: (Parts | undefined)[]): Parts {
  const extensions = optional.filter((extension) => extension !== undefined);
  const chain = extensions.flatMap(([id, ...body], index) => [
    (id as number) | (index < extensions.length - 1 ? Flag.extensions : 0),
    ...body,
  ]);
  return [header | (chain.length > 0 ? Flag.extensions : 0), ...fields, ...chain];
}

function put({ payload, attachment, time }: Message, sessionId: string): Parts {
  const stamp = time === undefined ? [] : [...varint(ntp64(time)), ...blob(idBytes(sessionId))];
  const header = Body.put | (time === undefined ? 0 : Flag.timestamp);
  const attached = attachment && [Extension.putAttachment, ...blob(attachment)];
  return [...headed(header, stamp, attached), ...blob(payload)];
}

export function push(message: Message, sessionId: string, blocking: boolean): Parts {
  const qos = blocking ? NEVER_DROP : undefined;
  return [
    ...headed(Network.push | FULL_KEY, fullKey(message.key), qos),
    ...put(message, sessionId),
  ];
}

export function declare(kind: number, id: number, key: string): Parts {
  const info = kind === Declaration.queryable ? [Extension.queryableInfo, COMPLETE] : undefined;
  return [Network.declare, ...headed(kind | FULL_KEY, [...varint(id), ...fullKey(key)], info)];
}

export function undeclare(kind: number, id: number): Parts {
  return [Network.declare, kind + 1, ...varint(id)];
}

export function tokenInterest(id: number, keyExpr: string): Parts {
  const options = InterestOption.keyIds | InterestOption.tokens | InterestOption.key | FULL_KEY;
  return [Network.interest | Flag.currentAndFuture, ...varint(id), options, ...fullKey(keyExpr)];
}

export function request(id: number, query: Query, timeoutMs: number): Parts {
  const { key, parameters = "", payload, attachment } = query;
  return [
    ...headed(
      Network.request | FULL_KEY,
      [...varint(id), ...fullKey(key)],
      NEVER_DROP,
      [Extension.target, TARGET_ALL],
      [Extension.timeout, ...varint(Math.ceil(timeoutMs))],
    ),
    ...headed(
      Body.query | Flag.consolidation | Flag.parameters,
      [NO_CONSOLIDATION, ...text(parameters)],
      payload && [Extension.queryBody, ...blob(join([NO_ENCODING, payload]))],
      attachment && [Extension.queryAttachment, ...blob(attachment)],
    ),
  ];
}

function response(id: number, key: string): Parts {
  return headed(Network.response | FULL_KEY, [...varint(id), ...fullKey(key)], NEVER_DROP);
}

export function reply(id: number, message: Message, sessionId: string): Parts {
  return [...response(id, message.key), Body.reply, ...put(message, sessionId)];
}

export function errorReply(id: number, key: string, error: string): Parts {
  return [...response(id, key), Body.error, ...text(error)];
}

export function responseFinal(id: number): Parts {
  return headed(Network.responseFinal, varint(id), NEVER_DROP);
}
