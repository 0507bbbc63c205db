import { attributesJson } from "../record/attributes.js";
import { BadRecordError, messageOf } from "../record/errors.js";
import type { DcRecord } from "../record/record.js";
import type { RoutedChannel } from "../record/routed.js";
import type { JsonShape } from "../record/shape.js";
import { JsonText, type JsonWriter, type Piece, pieceOf } from "./cdr/json-text.js";
import { codecFor } from "./payload.js";
import { timeJson } from "./record-json.js";
import { RecordView } from "./record-view.js";

/** Enough for most batches. Only the pages that are written to count as memory. */
const KEPT_BYTES: number = 4 * 1024 * 1024;

const [DATA, LINE_END] = [pieceOf(',"data":'), pieceOf("}\n")];

export interface Lines {
  /** They are overwritten by the next batch. */
  readonly bytes: Buffer;
  /** Where each line starts, and last where the last one ends. */
  readonly starts: readonly number[];
}

/** What the lines of one channel share. */
interface Form {
  readonly beforeSerial: Piece;
  readonly beforeTime: Piece;
  readonly writeData: JsonWriter;
}

/** Writes what `record.json()` gives, a line each, straight from the payloads to bytes. */
export class JsonLines {
  readonly #shape: JsonShape;
  readonly #out = new JsonText(KEPT_BYTES);
  readonly #forms = new WeakMap<RoutedChannel, Form>();

  constructor(shape: JsonShape) {
    this.#shape = shape;
  }

  /** Throws `BadRecordError`. */
  of(records: readonly DcRecord[]): Lines {
    const out = this.#out;
    const starts = [0];
    out.clear();
    try {
      for (const record of records) {
        const isPlain = record instanceof RecordView && record.dataset === undefined;
        if (isPlain && this.#shape.format === "record") this.#write(record);
        else out.json(`${record.json()}\n`);
        starts.push(out.length);
      }
    } catch (error) {
      throw new BadRecordError(messageOf(error));
    }
    return { bytes: out.bytes.subarray(0, out.length), starts };
  }

  #write(record: DcRecord): void {
    const out = this.#out;
    const raw = RecordView.rawOf(record);
    const { beforeSerial, beforeTime, writeData } = this.#formOf(raw.channel);
    out.piece(beforeSerial);
    out.number(raw.serial);
    out.piece(beforeTime);
    out.ascii(timeJson(raw.time, this.#shape.time_format));
    const attrs = attributesJson(raw);
    if (attrs !== null) out.json(`,"attrs":${attrs}`);
    out.piece(DATA);
    writeData(raw.payload, out);
    out.piece(LINE_END);
  }

  #formOf(channel: RoutedChannel): Form {
    let form = this.#forms.get(channel);
    if (!form) {
      const texts = [`${channel.idPrefix}-`, channel.origin, channel.topic, this.#shape.time_key];
      const [id = "", origin, topic, timeKey] = texts.map((text) => JSON.stringify(text));
      form = {
        beforeSerial: pieceOf(`{"id":${id.slice(0, -1)}`),
        beforeTime: pieceOf(`","origin":${origin},"topic":${topic},${timeKey}:`),
        writeData: codecFor(channel).writeJson,
      };
      this.#forms.set(channel, form);
    }
    return form;
  }
}
