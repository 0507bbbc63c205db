export type JsonValue =
  null | boolean | number | string | readonly JsonValue[] | { readonly [key: string]: JsonValue };

export type Attributes = Readonly<Record<string, string>>;

/** A 4K colour image is 25 MB; anything much larger is a File. */
export const RECORD_BYTES_MAX: number = 64 * 1024 * 1024;

/** Deeper values would overflow the stack of a recursive decoder, ours or a database's. */
export const NESTING_MAX = 64;

/** A message type, as a recording or a folder of `.msg` files describes it. */
export interface Schema {
  /** Such as `sensor_msgs/msg/Imu`. */
  readonly name: string;
  /** The language of `text`, in MCAP's words, such as `ros2msg`. */
  readonly encoding: string;
  /** The definition with all that it refers to, or null when none was found. */
  readonly text: string | null;
  /** The publisher's RIHS01 hash, where it is known. */
  readonly typeHash?: string;
}

/** What a run of Records has in common. Make one and reuse it: work is cached per object. */
export interface Channel {
  readonly topic: string;
  /** `cdr`, `json` or `msgpack`. Any other is kept in the log, and parked by whatever decodes it. */
  readonly encoding: string;
  readonly schema?: Schema;
  /** The robot. By default, the engine's `origin`. */
  readonly origin?: string;
  /** Names the input that `serial` counts in. A Record's id is `<idPrefix>-<serial>`. */
  readonly idPrefix?: string;
  /** Attributes that every Record of the channel has. */
  readonly attrs?: Attributes;
  /** Names of the attributes that differ from Record to Record. */
  readonly attrNames?: readonly string[];
}

/** A Record whose payload is still the bytes that came in. */
export interface RawRecord {
  readonly channel: Channel;
  /** Nanoseconds since 1970. */
  readonly time: bigint;
  /** Kept until the Record is on disk, so the bytes must not be reused. */
  readonly payload: Uint8Array;
  /** The Record's place in the input that `channel.idPrefix` names. */
  readonly serial?: number;
  /** Values for `channel.attrNames`. Without one, that in `channel.attrs` holds, if any. */
  readonly attrValues?: readonly (string | null)[];
}

/** A Record as Destinations and subscribers see it. */
export interface DcRecord {
  readonly id: string;
  readonly origin: string;
  readonly topic: string;
  /** Nanoseconds since 1970; for a Dataset's row, the Dataset's event time. */
  readonly time: bigint;
  readonly attrs: Attributes;
  /** The payload, decoded on first use; for a Dataset's row, its fields by name. */
  readonly data: unknown;
  /** The Dataset's id, when this is a row of one. */
  readonly dataset?: string;
  /** `data` as JSON, with every digit of its integers. */
  dataJson(): string;
  /** `attrs` as JSON, or null when there are none. */
  attrsJson(): string | null;
  /** The whole Record as one line of JSON, without a line break. */
  json(): string;
}
