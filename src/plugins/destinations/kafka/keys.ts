/** The keys of whatever talks to a Kafka cluster. Loading them does not load the client. */
import { z } from "zod";
import { address } from "../../api/endpoint.js";
import { duration } from "../../api/options.js";
import { clientTls, clientTlsKeys } from "../../api/tls.js";
import { serverTimeout } from "../server-options.js";

const INTERNAL_TOPIC =
  /^__(consumer_offsets|transaction_state|share_group_state|cluster_metadata)$/;

export function topicNameFault(name: string): string | undefined {
  if (!/^[\w.-]{1,249}$/.test(name)) return 'it must be 1 to 249 letters, digits, ".", "_" and "-"';
  if (name === "." || name === ".." || INTERNAL_TOPIC.test(name)) return "Kafka reserves it";
  return undefined;
}

export const kafkaTopic: z.ZodString = z.string().superRefine((name, context) => {
  const fault = topicNameFault(name);
  if (fault) context.addIssue({ code: "custom", message: `not a Kafka topic: ${fault}` });
});

export const brokerList = z
  .preprocess(
    (brokers: string | string[]) => (typeof brokers === "string" ? brokers.split(",") : brokers),
    z.array(address(9092)).min(1),
  )
  .describe("`HOST:PORT` of some brokers, as a list or with commas. The first to answer is used.");

export const clusterKeys = z.strictObject({
  brokers: brokerList,
  client_id: z.string().min(1).max(255).default("dc-engine").describe("For logs and quotas."),
  tls: clientTls(clientTlsKeys),
  sasl: z
    .strictObject({
      mechanism: z
        .string()
        .toLowerCase()
        .pipe(z.enum(["plain", "scram-sha-256", "scram-sha-512"]))
        .default("plain")
        .describe("`plain`, `scram-sha-256` or `scram-sha-512`."),
      username: z.string().min(1).describe("The user."),
      password: z.string().min(1).describe("With `plain`, only `tls` hides it on the wire."),
    })
    .optional()
    .describe("The login."),
  timeout: serverTimeout,
});

export type ClusterConfig = z.output<typeof clusterKeys>;

export const partitionCount: z.ZodNumber = z.int().min(1).max(10_000);

/** The keys of a member of a consumer group. */
export const readingKeys = z.strictObject({
  start: z
    .enum(["earliest", "latest"])
    .default("earliest")
    .describe("Where a group starts in a partition for which it has no offset."),
  partitions: partitionCount.default(6).describe("For a topic that has to be created."),
  session_timeout: duration
    .refine((ms) => ms >= 1000 && ms <= 1_800_000, "a session_timeout is from 1s to 30m")
    .meta({ title: "duration" })
    .prefault("7s")
    .describe("A member that is silent for this long loses its partitions to the others."),
});
