import { z } from "zod";
import { RECORD_BYTES_MAX } from "../../../record/record.js";
import { address, isLoopback } from "../../api/endpoint.js";
import { size, timeout } from "../../api/options.js";
import { pemFile } from "../../api/tls.js";

const FRAME_BYTES_MIN = 4096;

const login = z.strictObject({
  username: z.string().min(1).describe("The name that a sender logs in with."),
  password: z.string().describe("Its password."),
});

const tls = z.strictObject({
  cert_file: pemFile.describe("The server's certificate chain, as PEM."),
  key_file: pemFile.describe("Its private key, as PEM."),
  key_passphrase: z.string().optional().describe("For a key that is encrypted."),
  ca_file: pemFile
    .optional()
    .describe("With it, every sender must show a certificate that this authority has signed."),
});

export const forwardSourceConfig = z
  .strictObject({
    listen: address(24224).prefault("127.0.0.1:24224").describe("Where senders connect."),
    tokens: z
      .boolean()
      .default(false)
      .describe(
        "Lets in the robots that `dc-engine enroll` has given a token. Others then need the key.",
      ),
    shared_key: z.string().min(1).optional().describe("Senders must prove that they know it."),
    users: z.array(login).default([]).describe("With any, senders must also log in as one."),
    tls: tls.optional().describe("Encrypts the connections."),
    insecure: z.boolean().default(false).describe("Allows listening beyond loopback with no key."),
    origins: z
      .record(z.string(), z.string().min(1).max(255))
      .default({})
      .describe("The origin of a sender that is no dc-engine, by its host name or IP address."),
    max_connections: z.int().min(1).default(4096).describe("One more is closed at once."),
    max_frame_size: size
      .refine(
        (bytes) => bytes >= FRAME_BYTES_MIN && bytes <= RECORD_BYTES_MAX,
        "max_frame_size lies between 4KiB and 64MiB",
      )
      .prefault("32MiB")
      .describe("The largest frame, both as it is sent and once it is inflated."),
    max_pending_size: size
      .prefault("128MiB")
      .describe("For the unfinished frames of all connections. Past it, the largest is refused."),
    timeout: timeout.describe(
      "How long a handshake may take, and an unfinished frame may go without a byte.",
    ),
  })
  .superRefine((config, context) => {
    const refuse = (key: string, message: string): void =>
      context.addIssue({ code: "custom", path: [key], message });
    if (config.shared_key === undefined && config.users.length > 0) {
      refuse("users", "a login is part of the handshake, so it needs a shared_key");
    }
    const isGuarded = config.tokens || config.shared_key !== undefined;
    if (!isGuarded && !config.insecure && !isLoopback(config.listen.host)) {
      const remedy = "set tokens: true, a shared_key, or insecure: true";
      refuse("listen", `anyone could send Records here: ${remedy}`);
    }
    if (config.max_pending_size < config.max_frame_size) {
      refuse("max_pending_size", "max_pending_size must be at least max_frame_size");
    }
  });

export type ForwardSourceConfig = z.output<typeof forwardSourceConfig>;
