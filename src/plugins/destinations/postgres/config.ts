import { z } from "zod";
import { tcpPort } from "../../api/endpoint.js";
import { retention } from "../../api/options.js";
import { pemFile } from "../../api/tls.js";
import { serverTimeout, serverUrl } from "../server-options.js";

const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
const BINDINGS = ["disable", "prefer", "require"] as const;

export const TLS_FILE_KEYS = ["sslrootcert", "sslcert", "sslkey"] as const;
export const TLS_KEYS: readonly (keyof typeof tlsKeys)[] = [
  "sslmode",
  "channel_binding",
  ...TLS_FILE_KEYS,
];

/** libpq's parameters. Each is a key, and may be in the URL instead. */
export const tlsKeys = {
  sslmode: z
    .enum(SSL_MODES, `sslmode is one of: ${SSL_MODES.join(", ")}`)
    .optional()
    .describe("As in libpq. By default `prefer`, or `verify-full` if a certificate is given."),
  sslrootcert: pemFile
    .optional()
    .describe("The authorities to trust, as PEM, or `system` for Node's."),
  sslcert: pemFile.optional().describe("A client certificate, as PEM."),
  sslkey: pemFile.optional().describe("Its private key, as PEM."),
  channel_binding: z
    .enum(BINDINGS, `channel_binding is one of: ${BINDINGS.join(", ")}`)
    .optional()
    .describe("Binds a SCRAM login to the TLS connection, as in libpq. By default `prefer`."),
};

const NAME: string = String.raw`(?:"(?:[^"\0]|"")+"|[^".\0]+)`;

const keys = z.strictObject({
  url: serverUrl(/^postgres(ql)?:$/, "postgres://user:password@host:5432/database")
    .superRefine((url, context) => {
      for (const key of TLS_KEYS) {
        const { error } = tlsKeys[key].safeParse(
          URL.parse(url)?.searchParams.get(key) || undefined,
        );
        if (error) context.addIssue({ code: "custom", message: error.issues[0]?.message });
      }
    })
    .optional()
    .describe("The server, as `postgres://user:password@host:5432/database?sslmode=verify-full`."),
  host: z
    .string()
    .min(1)
    .optional()
    .describe("Without `url`: the host, or the folder of a Unix socket. By default 127.0.0.1."),
  port: tcpPort.optional().describe("Without `url`: by default 5432."),
  user: z.string().min(1).optional().describe("Without `url`: the role to log in as."),
  password: z.string().optional().describe("Needs no escaping, and replaces the one in `url`."),
  database: z.string().min(1).optional().describe("Without `url`: by default the user's name."),
  ...tlsKeys,
  schema: z
    .string()
    .regex(/^[^\0]+$/, "a schema's name is text without a NUL")
    .optional()
    .describe("The schema in which tables are found and made. By default, the role's search path."),
  table: z
    .string()
    .regex(new RegExp(`^${NAME}(\\.${NAME})?$`), 'write table, schema.table or "odd.name"')
    .optional()
    .describe("An existing `table` or `schema.table` to fill, in place of dc-engine's own tables."),
  retention: retention("off", "off")
    .unwrap()
    .optional()
    .describe("With a limit, new tables are partitioned by time, and old partitions are dropped."),
  timeout: serverTimeout,
});

export type PostgresConfig = z.output<typeof keys>;
export type PostgresInput = z.input<typeof keys>;

export const postgresConfig: z.ZodType<PostgresConfig, PostgresInput> = keys.superRefine(
  (config, context) => {
    if (config.url === undefined && config.user === undefined) {
      context.addIssue({ code: "custom", message: "give url, or user with host and database" });
    }
    if (config.table !== undefined && config.retention !== undefined) {
      const message = 'a retention is for dc-engine\'s own tables, and "table" is never changed';
      context.addIssue({ code: "custom", path: ["retention"], message });
    }
    const inUrl = TLS_KEYS.filter((key) => URL.parse(config.url ?? "")?.searchParams.has(key));
    for (const key of ["host", "port", "user", "database", ...inUrl] as const) {
      if (config.url === undefined || config[key] === undefined) continue;
      context.addIssue({ code: "custom", path: [key], message: "give this or url, not both" });
    }
  },
);
