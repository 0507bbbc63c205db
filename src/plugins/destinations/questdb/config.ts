import { z } from "zod";
import { tcpPort } from "../../api/endpoint.js";
import { headerValue, serverTimeout, serverUrl } from "../server-options.js";
import { RECORDS_TABLE } from "../sql-layout.js";

const keys = z.strictObject({
  url: serverUrl(/^https?:$/, "http://127.0.0.1:9000")
    .prefault("http://127.0.0.1:9000")
    .describe("The server's HTTP address."),
  user: z.string().min(1).optional().describe("For Basic authentication."),
  password: z.string().optional().describe("For Basic authentication."),
  token: headerValue.optional().describe("A bearer token, in place of `user` and `password`."),
  table: z
    .string()
    .regex(/^[\p{L}\p{N}][\p{L}\p{N}_.-]{0,62}$/u, "a table is named like a Dataset")
    .default(RECORDS_TABLE)
    .describe("The table of the plain topics. A Dataset has its own."),
  keys: z
    .record(z.string(), z.array(z.string()).min(1))
    .default({})
    .describe(
      "By Dataset, the `str` fields that tell its rows apart at one time. Its table then has no `id`.",
    ),
  transport: z
    .enum(["http", "tcp"])
    .default("http")
    .describe("How rows are sent. Over `tcp` nothing is acknowledged, so rows can be lost."),
  tcp_port: tcpPort
    .default(9009)
    .describe("With `transport: tcp`, the line protocol's port on the host of `url`."),
  timeout: serverTimeout,
});

export type QuestdbConfig = z.output<typeof keys>;
export type QuestdbInput = z.input<typeof keys>;

export const questdbConfig: z.ZodType<QuestdbConfig, QuestdbInput> = keys.superRefine(
  ({ url, user, password, token, transport }, context) => {
    const refuse = (key: string, message: string): void =>
      context.addIssue({ code: "custom", path: [key], message });
    if (token && user) refuse("token", "give token, or user and password, not both");
    if (password && !user) refuse("password", "a password needs a user");
    if (transport === "tcp" && /^https:/i.test(url)) {
      refuse("transport", "tcp would send the rows unencrypted, though url is https");
    }
  },
);
