import { z } from "zod";
import { fullTypeName } from "../../../formats/msg/syntax.js";
import { nameFault, rosTypeName } from "../../../protocols/ros/names.js";
import { isGlob, RECORD_BYTES_MAX } from "../../../record/record.js";
import { rosDomain, rosEndpoint } from "../../api/endpoint.js";
import { type Backoff, type BackoffInput, backoff, size } from "../../api/options.js";
import { regex } from "../../conditions/regex.js";

export interface TopicEntry {
  readonly name: string;
  readonly type?: string;
  readonly exclude: readonly string[];
  readonly include_regex?: readonly RegExp[];
  readonly exclude_regex?: readonly RegExp[];
  readonly exclude_type_regex?: readonly RegExp[];
  readonly transient_local?: boolean;
  readonly max_rate_hz?: number;
  readonly max_size: number;
}

export interface Ros2LiveConfig {
  readonly endpoint?: string;
  readonly domain?: number;
  readonly msg_dirs: readonly string[];
  readonly topics: readonly TopicEntry[];
  readonly topic_prefix?: string;
  readonly verify_hash: boolean;
  readonly queue: { readonly max_messages: number; readonly max_size: number };
  readonly reconnect: Backoff;
}

export interface Ros2LiveInput {
  endpoint?: string;
  domain?: number;
  msg_dirs?: string[];
  topics: {
    name: string;
    type?: string;
    exclude?: string[];
    include_regex?: string[];
    exclude_regex?: string[];
    exclude_type_regex?: string[];
    transient_local?: boolean;
    max_rate_hz?: number;
    max_size?: string | number;
  }[];
  topic_prefix?: string;
  verify_hash?: boolean;
  queue?: { max_messages?: number; max_size?: string | number };
  reconnect?: BackoffInput;
}

export function hasRegexes(entry: Partial<TopicEntry>): boolean {
  return (entry.include_regex ?? entry.exclude_regex ?? entry.exclude_type_regex) !== undefined;
}

/** The topic of the Records of a ROS topic. */
export function storedTopic({ topic_prefix = "/" }: Ros2LiveConfig, name: string): string {
  return topic_prefix + name.slice(1);
}

const rosPattern = z.string().superRefine((pattern, context) => {
  const fault = nameFault(pattern, true);
  if (fault) context.addIssue({ code: "custom", message: fault });
});

const someBytes = size.refine((bytes) => bytes > 0, "a size of 0 would keep nothing");

const regexes = z.array(regex.transform((source) => new RegExp(source))).optional();

const topicEntry = z
  .strictObject({
    name: rosPattern.describe(
      "A topic, or a glob in which `*` stays within one part of a name and `**` crosses parts.",
    ),
    type: z
      .string()
      .transform((type) => rosTypeName(type) ?? fullTypeName(type.replaceAll("::", "/")))
      .optional()
      .describe("Such as `sensor_msgs/msg/Imu`. Given, it is looked up and checked at start."),
    exclude: z.array(rosPattern).default([]).describe("Topics or globs that the glob leaves out."),
    include_regex: regexes.describe("A glob takes only names in which one of these is found."),
    exclude_regex: regexes.describe("A glob leaves out names in which one of these is found."),
    exclude_type_regex: regexes.describe("The same for types, such as `sensor_msgs/msg/Image`."),
    transient_local: z
      .boolean()
      .optional()
      .describe("Whether to fetch what was published before. By default, if the graph says so."),
    max_rate_hz: z
      .number()
      .positive()
      .optional()
      .describe("Keeps at most this many messages a second of each topic."),
    max_size: someBytes
      .refine((bytes) => bytes <= RECORD_BYTES_MAX, "a Record holds at most 64MiB")
      .prefault("64MiB")
      .describe("Larger messages are left out."),
  })
  .refine(({ name, exclude }) => isGlob(name) || exclude.length === 0, {
    path: ["exclude"],
    error: "only a name with * can have exclusions",
  })
  .refine((entry) => isGlob(entry.name) || !hasRegexes(entry), {
    path: ["name"],
    error: "only a name with * can be narrowed by regular expressions",
  });

const topics = z
  .array(topicEntry)
  .min(1, 'list at least one topic, or { name: "/**" } for all')
  .superRefine((entries, context) => {
    const names = new Set<string>();
    for (const [index, { name }] of entries.entries()) {
      const message = `${name} is listed twice`;
      if (names.has(name)) context.addIssue({ code: "custom", path: [index, "name"], message });
      names.add(name);
    }
  });

export const ros2LiveConfig: z.ZodType<Ros2LiveConfig, Ros2LiveInput> = z.strictObject({
  endpoint: rosEndpoint.optional().describe("Where the nodes are. By default, `ros.endpoint`."),
  domain: rosDomain.optional().describe("The nodes' `ROS_DOMAIN_ID`. By default, `ros.domain`."),
  msg_dirs: z
    .array(z.string().min(1))
    .default([])
    .describe(
      "Folders that hold `<pkg>/msg/<Type>.msg`, searched before the installed and the bundled ones.",
    ),
  topics: topics.describe("What to subscribe to. A topic's own entry wins, then the first glob."),
  topic_prefix: z
    .string()
    .max(255)
    .regex(/^\/[\w/]*$/, "a prefix reads like /raw/")
    .optional()
    .describe("Replaces a topic's first slash: with `/raw/`, `/odom` is stored as `/raw/odom`."),
  verify_hash: z
    .boolean()
    .default(true)
    .describe("Parks messages whose type hash is that of no definition here or from their node."),
  queue: z
    .strictObject({
      max_messages: z.int().positive().default(4096).describe("The most messages that can wait."),
      max_size: someBytes.prefault("32MiB").describe("The most payload that can wait."),
    })
    .prefault({})
    .describe("Holds messages while the log is busy. What does not fit counts as overflow."),
  reconnect: backoff("1s", "30s").describe("The waits between attempts to connect."),
});
