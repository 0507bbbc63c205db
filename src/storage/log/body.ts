/**
 * The Records of a block.
 *
 *   length of the JSON (u32) | JSON: [channel texts, each Record's attribute values or 0]
 *   a row a Record: channel index (u32), payload length (u32), time (i64), serial (f64)
 *   the payloads, as they came
 */
import { BadRecordError } from "../../record/errors.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { isText, listOf, parseShaped, type Shape } from "../shape.js";
import { type ChannelReader, channelText } from "./channel-text.js";

const ROW_BYTES = 24;

type Texts = [channels: string[], attrValues: (readonly (string | null)[] | 0)[]];

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function encodeBody(records: readonly RoutedRecord[]): Buffer {
  const indexes = new Map<RoutedChannel, number>();
  let payloadBytes = 0;
  for (const { channel, payload } of records) {
    if (!indexes.has(channel)) indexes.set(channel, indexes.size);
    payloadBytes += payload.length;
  }
  const texts: Texts = [
    [...indexes.keys()].map(channelText),
    records.map((record) => record.attrValues ?? 0),
  ];
  const json = JSON.stringify(texts);
  let row = 4 + Buffer.byteLength(json);
  let payloadAt = row + records.length * ROW_BYTES;
  const body = Buffer.allocUnsafe(payloadAt + payloadBytes);
  const view = viewOf(body);
  view.setUint32(0, body.write(json, 4), true);
  for (const { channel, payload, time, serial } of records) {
    view.setUint32(row, indexes.get(channel) ?? 0, true);
    view.setUint32(row + 4, payload.length, true);
    view.setBigInt64(row + 8, time, true);
    view.setFloat64(row + 16, serial, true);
    body.set(payload, payloadAt);
    row += ROW_BYTES;
    payloadAt += payload.length;
  }
  return body;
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
  const view = viewOf(body);
  const rowsAt = 4 + view.getUint32(0, true);
  const parsed = parseShaped<Texts>(body.toString("utf8", 4, rowsAt), isTexts);
  if (!parsed) return undefined;
  const [texts, attrValues] = parsed;
  const channels: RoutedChannel[] = [];
  try {
    for (const text of texts) channels.push(await reader.read(text));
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
