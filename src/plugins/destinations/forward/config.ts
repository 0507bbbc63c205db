import { z } from "zod";
import { address } from "../../api/endpoint.js";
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
    compression: z.enum(["none", "gzip"]).default("none").describe("Of each frame."),
    window: z.int().min(1).default(32).describe("How many frames may be unacknowledged."),
    timeout: serverTimeout,
    extensions: z
      .boolean()
      .default(true)
      .describe("Whether to ask if the server is a dc-engine. Without, it gets plain frames."),
  })
  .refine(({ username, shared_key }) => username === undefined || shared_key !== undefined, {
    path: ["username"],
    error: "a login is part of the handshake, so it needs a shared_key",
  })
  .refine(({ username, password }) => (username === undefined) === (password === undefined), {
    path: ["password"],
    error: "username and password go together",
  });

export type ForwardDestinationConfig = z.output<typeof forwardDestinationConfig>;
