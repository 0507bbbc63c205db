import { z } from "zod";
import { parseToken } from "../../../protocols/forward/token.js";
import { address } from "../../api/endpoint.js";
import { duration, size, topicPattern } from "../../api/options.js";
import { clientTls, clientTlsKeys } from "../../api/tls.js";
import { serverTimeout } from "../server-options.js";

const tlsKeys = clientTlsKeys.safeExtend({
  server_name: z
    .string()
    .min(1)
    .optional()
    .describe("The name in the server's certificate. By default, the host of `address`."),
});

export const forwardDestinationConfig = z
  .strictObject({
    address: address(24224).prefault("127.0.0.1:24224").describe("The server."),
    token: z
      .string()
      .refine(
        parseToken,
        "it is not a token: `dc-engine enroll` prints one, which starts with dc1_",
      )
      .optional()
      .describe(
        "From `dc-engine enroll` on the server. It names the robot, and encrypts the link.",
      ),
    tls: clientTls(tlsKeys),
    shared_key: z.string().min(1).optional().describe("For a server that asks for the handshake."),
    username: z.string().min(1).optional().describe("For a server that also asks for a login."),
    password: z.string().optional().describe("The login's password."),
    hostname: z
      .string()
      .min(1)
      .max(255)
      .optional()
      .describe("Our name in the handshake. By default, the host's."),
    compression: z
      .enum(["auto", "none", "gzip"])
      .default("auto")
      .describe("`auto` compresses a link to a dc-engine. `gzip` compresses for any server."),
    batch_interval: duration
      .refine((ms) => ms <= 3_600_000, "it is at most 1h")
      .meta({ title: "duration" })
      .prefault("2s")
      .describe("On a link: the least time between two small batches. Alerts do not wait for it."),
    health_interval: duration
      .refine((ms) => ms >= 100 && ms <= 3_600_000, "it lies between 100ms and 1h")
      .meta({ title: "duration" })
      .prefault("5s")
      .describe("On a link: the time between two reports of this engine's health."),
    allow_fetch: z
      .array(topicPattern)
      .max(256)
      .default([])
      .describe(
        "The topics and globs that the server may fetch from the history. By default, none.",
      ),
    max_fetch_size: size.prefault("1GiB").describe("A larger fetch is refused."),
    window: z.int().min(1).default(32).describe("How many frames may be unacknowledged."),
    timeout: serverTimeout,
    extensions: z
      .boolean()
      .default(true)
      .describe("Whether to ask if the server is a dc-engine. Without, it gets plain frames."),
  })
  .refine(
    ({ token, tls, shared_key, extensions }) => !token || (!tls && !shared_key && extensions),
    {
      path: ["token"],
      error: "a token is all that a link needs: leave out tls, shared_key and extensions",
    },
  )
  .refine(({ username, shared_key }) => username === undefined || shared_key !== undefined, {
    path: ["username"],
    error: "a login is part of the handshake, so it needs a shared_key",
  })
  .refine(({ username, password }) => (username === undefined) === (password === undefined), {
    path: ["password"],
    error: "username and password go together",
  });

export type ForwardDestinationConfig = z.output<typeof forwardDestinationConfig>;
