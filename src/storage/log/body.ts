/**
 * Records with their channels, in one piece: the body of a block of format 1, a batch on its way to a
 * Shipper in another process, and a file of latched messages.
 *
 *   length of the JSON (u32) | JSON: [channel texts, each Record's attribute values or 0]
 *   a row a Record: channel index (u32), payload length (u32), time (i64), serial (f64)
 *   the payloads, as they came
 */

import { forEachStretch, type RoutedChannel, type RoutedRecord } from "../../record/routed.js";
import { dataViewOf } from "../../support/bytes.js";
import { BadRecordError } from "../../support/errors.js";
import { isText, listOf, parseShaped, type Shape } from "../shape.js";
import { type ChannelReader, channelText } from "./channels.js";

const ROW_BYTES = 24;
const OPENING = "[[";

type Texts = [channels: string[], attrValues: (readonly (string | null)[] | 0)[]];

const quotedTexts = new WeakMap<RoutedChannel, Buffer>();

/** With a comma after it. A fleet's block has some tens, so each is made once. */
function quotedText(channel: RoutedChannel): Buffer {
  let quoted = quotedTexts.get(channel);
  if (!quoted) {
    const text = `${JSON.stringify(channelText(channel))},`;
    // A slice of Node's pool would keep all of that in memory.
    quoted = Buffer.alloc(Buffer.byteLength(text), text);
    quotedTexts.set(channel, quoted);
  }
  return quoted;
}

function attrValuesJson(records: readonly RoutedRecord[]): string {
  return records.some((record) => record.attrValues)
    ? JSON.stringify(records.map((record) => record.attrValues ?? 0))
    : `[${",0".repeat(records.length).slice(1)}]`;
}

/** A body whose size is known, and which is still to be written. */
class Body {
  readonly size: number;
  readonly #records: readonly RoutedRecord[];
  readonly #indexes = new Map<RoutedChannel, number>();
  /** The JSON after the last channel. */
  readonly #rest: string;

  constructor(records: readonly RoutedRecord[]) {
    const indexes = this.#indexes;
    let size = 4 + OPENING.length + records.length * ROW_BYTES;
    forEachStretch(records, (channel) => {
      if (indexes.has(channel)) return;
      indexes.set(channel, indexes.size);
      size += quotedText(channel).length;
    });
    for (const { payload } of records) size += payload.length;
    this.#records = records;
    this.#rest = `],${attrValuesJson(records)}]`;
    this.size = size - Math.sign(indexes.size) + Buffer.byteLength(this.#rest);
  }

  /** `body` has this size. */
  write(body: Buffer): Buffer {
    const records = this.#records;
    const view = dataViewOf(body);
    let row = this.#writeTexts(body);
    let payloadAt = row + records.length * ROW_BYTES;
    view.setUint32(0, row - 4, true);
    forEachStretch(records, (channel, start, end) => {
      const index = this.#indexes.get(channel) as number;
      for (let at = start; at < end; at++) {
        const { payload, time, serial } = records[at] as RoutedRecord;
        view.setUint32(row, index, true);
        view.setUint32(row + 4, payload.length, true);
        view.setBigInt64(row + 8, time, true);
        view.setFloat64(row + 16, serial, true);
        body.set(payload, payloadAt);
        row += ROW_BYTES;
        payloadAt += payload.length;
      }
    });
    return body;
  }

  #writeTexts(body: Buffer): number {
    let at = 4 + body.write(OPENING, 4);
    for (const channel of this.#indexes.keys()) {
      const quoted = quotedText(channel);
      body.set(quoted, at);
      at += quoted.length;
    }
    // The last comma is overwritten.
    at -= Math.sign(this.#indexes.size);
    return at + body.write(this.#rest, at);
  }
}

export function encodeBody(records: readonly RoutedRecord[]): Buffer {
  const body = new Body(records);
  return body.write(Buffer.allocUnsafe(body.size));
}

const areChannels: Shape = listOf(isText);
const areAttrValues: Shape = listOf((values) => values === 0 || Array.isArray(values));
const isTexts: Shape = (value) =>
  Array.isArray(value) && areChannels(value[0]) && areAttrValues(value[1]);

/** Undefined when its parts do not fit together. The payloads are views of it. */
export async function decodeBody(
  body: Buffer,
  reader: ChannelReader,
): Promise<RoutedRecord[] | undefined> {
  if (body.length < 4) return undefined;
  const view = dataViewOf(body);
  const rowsAt = 4 + view.getUint32(0, true);
  const parsed = parseShaped<Texts>(body.toString("utf8", 4, rowsAt), isTexts);
  if (!parsed) return undefined;
  const [texts, attrValues] = parsed;
  const channels: RoutedChannel[] = [];
  try {
    for (const text of texts) channels.push(reader.known(text) ?? (await reader.read(text)));
  } catch (error) {
    if (error instanceof BadRecordError) return undefined;
    throw error;
  }
  const { buffer, byteOffset, length } = body;
  const records: RoutedRecord[] = [];
  let payloadAt = rowsAt + attrValues.length * ROW_BYTES;
  for (let row = rowsAt; records.length < attrValues.length; row += ROW_BYTES) {
    if (payloadAt > length) return undefined;
    const channel = channels[view.getUint32(row, true)];
    const size = view.getUint32(row + 4, true);
    if (!channel || payloadAt + size > length) return undefined;
    records.push({
      channel,
      time: view.getBigInt64(row + 8, true),
      payload: new Uint8Array(buffer, byteOffset + payloadAt, size),
      serial: view.getFloat64(row + 16, true),
      attrValues: attrValues[records.length] || undefined,
    });
    payloadAt += size;
  }
  return payloadAt === length ? records : undefined;
}
