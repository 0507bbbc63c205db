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
  /** The definition with all the types that it uses, or null when none was found. */
  readonly text: string | null;
  /** The publisher's RIHS01 hash, where it is known. */
  readonly typeHash?: string;
}

/** The dc-engine that has sent a channel's Records as its own. @internal */
export interface ChannelSender {
  /** New at each start of that engine. */
  readonly engine: string;
  /** It has shown a token, so nothing that it sends may speak for another robot. */
  readonly isEnrolled: boolean;
  /** Its health has its pose, which is newer than that of a backlog. */
  reportsPose: boolean;
  /** The ids of the Rules that it runs itself, as of its last health. */
  rules?: readonly string[] | undefined;
}

/** What a run of Records has in common. Reuse the object: work is cached for each Channel. */
export interface Channel {
  readonly topic: string;
  /** `cdr`, `json` or `msgpack`. A Record of another encoding is logged, and parked on decoding. */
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
  /** Known to the Bridge alone. @internal */
  readonly sender?: ChannelSender;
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
  /** Values for `channel.attrNames`. For a missing value, `channel.attrs` applies. */
  readonly attrValues?: readonly (string | null)[];
}

/** A Record as Destinations and subscribers see it. */
export interface DcRecord<Data = unknown> {
  readonly id: string;
  readonly origin: string;
  readonly topic: string;
  /** Nanoseconds since 1970; for a Dataset's row, the Dataset's event time. */
  readonly time: bigint;
  readonly attrs: Attributes;
  /** The payload, decoded on first use; for a Dataset's row, its fields by name. */
  readonly data: Data;
  /** The Dataset's id, when this is a row of one. */
  readonly dataset?: string;
  /** `data` as JSON, with every digit of its integers. */
  dataJson(): string;
  /** `attrs` as JSON, or null when there are none. */
  attrsJson(): string | null;
  /** The whole Record as one line of JSON, without a line break. */
  json(): string;
}

/** A Record's time in milliseconds, to the microsecond, which is as much as a number holds. */
export function millisOf(time: bigint): number {
  return Number(time / 1000n) / 1000;
}

export function nanosOfMs(ms: number): bigint {
  return BigInt(Math.round(ms * 1000)) * 1000n;
}

type Some<Item> = readonly [Item, ...Item[]];

export function earliestOf(times: Some<bigint>): bigint;
export function earliestOf(times: readonly bigint[]): bigint | undefined;
export function earliestOf(times: readonly bigint[]): bigint | undefined {
  let [earliest] = times;
  for (const time of times) if (time < (earliest as bigint)) earliest = time;
  return earliest;
}

export function latestOf(times: Some<bigint>): bigint;
export function latestOf(times: readonly bigint[]): bigint | undefined;
export function latestOf(times: readonly bigint[]): bigint | undefined {
  let [latest] = times;
  for (const time of times) if (time > (latest as bigint)) latest = time;
  return latest;
}

const TOPIC_LENGTH_MAX = 1024;

/** Why the text cannot be a Record's topic, or undefined when it can. */
export function topicFault(topic: unknown): string | undefined {
  if (typeof topic !== "string") return `a topic is text, not ${typeof topic}`;
  if (topic.length > TOPIC_LENGTH_MAX) return `a topic has at most ${TOPIC_LENGTH_MAX} characters`;
  if (!topic.startsWith("/")) return `the topic ${JSON.stringify(topic)} must start with "/"`;
  return undefined;
}

export function isGlob(pattern: string): boolean {
  return pattern.includes("*");
}

/** `*` stands for any text within one part of a topic, and `**` for any text across parts. */
export function matchesTopic(pattern: string, topic: string): boolean {
  if (!isGlob(pattern)) return pattern === topic;
  // Tracks every end that the pattern can have reached, so the match never backtracks.
  let reached: boolean[] = [true];
  for (const token of pattern.match(/(?<=\/)\*\*\/|\*\*|\*|[^*]/gs) ?? []) {
    const next: boolean[] = [];
    let started = false;
    for (let end = 0; end <= topic.length; end++) {
      const last = topic[end - 1];
      if (token === "**/") next[end] = reached[end] || (started && last === "/");
      else if (token === "**") next[end] = reached[end] || started;
      else if (token === "*") next[end] = reached[end] || (next[end - 1] === true && last !== "/");
      else next[end] = reached[end - 1] === true && last === token;
      started ||= reached[end] === true;
    }
    reached = next;
  }
  return reached[topic.length] === true;
}

/** The `group_key` of a StringStamped from the ROS graph. */
export const GROUP_KEY_ATTRIBUTE = "dc.group_key";

/** The channel's attributes and the Record's own, which win and come last. */
export function attributesOf({ channel, attrValues }: RawRecord): Attributes {
  const { fixed, own } = templateOf(channel);
  const entries = [...fixed];
  own.forEach(({ name, usual }, index) => {
    const value = attrValues?.[index] ?? usual;
    if (value !== undefined) entries.push([name, value]);
  });
  return Object.fromEntries(entries);
}

/** What the attributes of all Records of a channel share. */
interface Template {
  readonly fixed: readonly (readonly [name: string, value: string])[];
  /** The members of `fixed` as JSON, without braces. */
  readonly fixedJson: string;
  /** `usual` is the channel's value, for a Record that has none. */
  readonly own: readonly { name: string; keyJson: string; usual: string | undefined }[];
}

const templates = new WeakMap<Channel, Template>();

export function templateOf(channel: Channel): Template {
  let template = templates.get(channel);
  if (!template) {
    const { attrs = {}, attrNames = [] } = channel;
    const isOwn = new Set(attrNames);
    const fixed = Object.entries(attrs).filter(([name]) => !isOwn.has(name));
    const own = attrNames.map((name) => ({
      name,
      keyJson: `${JSON.stringify(name)}:`,
      usual: Object.hasOwn(attrs, name) ? attrs[name] : undefined,
    }));
    template = { fixed, fixedJson: JSON.stringify(Object.fromEntries(fixed)).slice(1, -1), own };
    templates.set(channel, template);
  }
  return template;
}

/** `attributesOf` as JSON, or null when there are none. */
export function attributesJson({ channel, attrValues }: RawRecord): string | null {
  const { fixedJson, own } = templateOf(channel);
  let members = fixedJson;
  let index = 0;
  for (const { keyJson, usual } of own) {
    const value = attrValues?.[index++] ?? usual;
    if (value === undefined) continue;
    members += `${members === "" ? "" : ","}${keyJson}${JSON.stringify(value)}`;
  }
  return members === "" ? null : `{${members}}`;
}

/** Topics are the user's to choose, so the verdicts start afresh at this number. */
const VERDICTS_MAX = 4096;

/** Tells whether a topic is one of the inputs, cheaply enough to ask of every Record. */
export function topicTest(
  inputs: readonly { readonly topic: string }[],
): (topic: string) => boolean {
  const patterns = inputs.map(({ topic }) => topic);
  if (!patterns.some(isGlob)) return (topic) => patterns.includes(topic);
  const verdicts = new Map<string, boolean>();
  return (topic) => {
    let verdict = verdicts.get(topic);
    if (verdict === undefined) {
      verdict = patterns.some((pattern) => matchesTopic(pattern, topic));
      if (verdicts.size >= VERDICTS_MAX) verdicts.clear();
      verdicts.set(topic, verdict);
    }
    return verdict;
  };
}
