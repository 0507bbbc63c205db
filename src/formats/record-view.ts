import { type Attributes, attributesJson, attributesOf, type DcRecord } from "../record/record.js";
import { idOf, type RoutedRecord } from "../record/routed.js";
import { type JsonShape, RECORD_SHAPE } from "../record/shape.js";
import { stringifyJson } from "./json/json.js";
import { recordJson } from "./json/record.js";
import { codecFor } from "./payload.js";

interface Row {
  readonly dataset: string;
  readonly time: bigint;
  readonly data: unknown;
}

/** A Record, or a Dataset's row of it. Nothing is decoded until it is read. */
export class RecordView implements DcRecord {
  readonly origin: string;
  readonly topic: string;
  readonly time: bigint;
  declare readonly dataset?: string;
  readonly #record: RoutedRecord;
  readonly #shape: JsonShape;
  #data: unknown;
  #dataJson: string | undefined;

  constructor(record: RoutedRecord, shape: JsonShape = RECORD_SHAPE, row?: Row) {
    this.origin = record.channel.origin;
    this.topic = record.channel.topic;
    this.time = row?.time ?? record.time;
    if (row) this.dataset = row.dataset;
    this.#record = record;
    this.#shape = shape;
    this.#data = row?.data;
  }

  get id(): string {
    return idOf(this.#record);
  }

  get attrs(): Attributes {
    return attributesOf(this.#record);
  }

  get data(): unknown {
    this.#data ??= codecFor(this.#record.channel).decode(this.#record.payload);
    return this.#data;
  }

  /**
   * Makes spreading and printing show the getters. This is slow, so it is done only for users'
   * code.
   */
  exposed(): this {
    return Object.defineProperties(this, OWN_GETTERS);
  }

  /** The bytes behind a Record that the engine gave out, for built-in plugins that pass them on. */
  static rawOf(record: DcRecord): RoutedRecord {
    return (record as RecordView).#record;
  }

  dataJson(): string {
    const { channel, payload } = this.#record;
    this.#dataJson ??=
      this.dataset === undefined ? codecFor(channel).json(payload) : stringifyJson(this.#data);
    return this.#dataJson;
  }

  attrsJson(): string | null {
    return attributesJson(this.#record);
  }

  json(): string {
    const { id, origin, topic, dataset, time } = this;
    const [attrsJson, dataJson] = [this.attrsJson(), this.dataJson()];
    return recordJson({ id, origin, topic, dataset, time, attrsJson, dataJson }, this.#shape);
  }
}

const OWN_GETTERS: PropertyDescriptorMap = Object.fromEntries(
  ["id", "attrs", "data"].map((name) => [
    name,
    { ...Object.getOwnPropertyDescriptor(RecordView.prototype, name), enumerable: true },
  ]),
);
