import { parseJson } from "../../../formats/json/json.js";
import { recordJson } from "../../../formats/json/record.js";
import { packParsed } from "../../../formats/msgpack/index.js";
import { writeEntry } from "../../../protocols/forward/entries.js";
import type { DcRecord } from "../../../record/record.js";
import { type JsonShape, RECORD_SHAPE, tagOf } from "../../../record/shape.js";
import type { Delivery } from "./session.js";

function isMap(data: unknown): boolean {
  return Object(data) === data && !Array.isArray(data) && !(data instanceof Uint8Array);
}

function keyOf({ id, dataset }: DcRecord): string {
  return JSON.stringify([id, dataset]);
}

/** Frames for any Forward server: a map and an EventTime for each Record. */
export class PlainFrames {
  /** Set when the time goes into the map too. */
  readonly #flat: JsonShape | undefined;
  readonly #entries = new WeakMap<DcRecord, Buffer>();
  /** What the server has acknowledged of a batch that is not yet all delivered. */
  #acknowledged: DcRecord[][] = [];

  constructor(shape: JsonShape) {
    const { format, time_key, time_format } = RECORD_SHAPE;
    const isUsual =
      shape.format === format && shape.time_key === time_key && shape.time_format === time_format;
    this.#flat = isUsual ? undefined : { ...shape, format: "flat" };
  }

  /** Throws `BadRecordError`. The payload is packed anew, so that only plain types are in it. */
  entryOf(record: DcRecord): Buffer {
    let entry = this.#entries.get(record);
    if (!entry) {
      entry = writeEntry(record.time, packParsed(this.#mapOf(record)));
      this.#entries.set(record, entry);
    }
    return entry;
  }

  /** A frame has one Tag, so the order holds within a topic. A row's Tag is its Dataset's id. */
  framesOf(records: readonly DcRecord[], frameBytes: number): Delivery[] {
    const done = new Set(this.#acknowledged.flat().map(keyOf));
    const frames: Delivery[] = [];
    const open = new Map<string, { members: DcRecord[]; entries: Buffer[]; bytes: number }>();
    for (const record of records) {
      if (done.size > 0 && done.has(keyOf(record))) continue;
      const tag = record.dataset ?? tagOf(record.topic);
      const entry = this.entryOf(record);
      let frame = open.get(tag);
      if (!frame || frame.bytes + entry.length > frameBytes) {
        const members: DcRecord[] = [];
        frame = { members, entries: [], bytes: 0 };
        open.set(tag, frame);
        const acknowledged = (): unknown => this.#acknowledged.push(members);
        frames.push({ tag, entries: frame.entries, acknowledged });
      }
      frame.members.push(record);
      frame.entries.push(entry);
      frame.bytes += entry.length;
    }
    return frames;
  }

  /** A batch has been delivered in full. */
  settled(): void {
    this.#acknowledged = [];
  }

  #mapOf(record: DcRecord): unknown {
    if (!this.#flat) return isMap(record.data) ? record.data : { message: record.data };
    const { topic, time } = record;
    const parts = { topic, time, attrsJson: null, dataJson: record.dataJson() };
    // The frame carries the Tag.
    return { ...(parseJson(recordJson(parts, this.#flat)) as object), tag: undefined };
  }
}
