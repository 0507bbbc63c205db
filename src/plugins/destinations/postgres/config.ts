import { z } from "zod";
import { tcpPort } from "../../endpoint.js";
import { serverTimeout, serverUrl } from "../server-options.js";

const SSL_MODES: readonly string[] = ["disable", "prefer", "require", "verify-ca", "verify-full"];

const NAME: string = String.raw`(?:"(?:[^"\0]|"")+"|[^".\0]+)`;

const keys = z.strictObject({
  url: serverUrl(/^postgres(ql)?:$/, "postgres://user:password@host:5432/database")
    .refine(
      (url) => SSL_MODES.includes(URL.parse(url)?.searchParams.get("sslmode") ?? "disable"),
      `sslmode is one of: ${SSL_MODES.join(", ")}`,
    )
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
  table: z
    .string()
    .regex(new RegExp(`^${NAME}(\\.${NAME})?$`), 'write table, schema.table or "odd.name"')
    .optional()
    .describe("An existing `table` or `schema.table` to fill, in place of dc-engine's own tables."),
  timeout: serverTimeout,
});

export type PostgresConfig = z.output<typeof keys>;
export type PostgresInput = z.input<typeof keys>;

export const postgresConfig: z.ZodType<PostgresConfig, PostgresInput> = keys.superRefine(
  (config, context) => {
    if (config.url === undefined && config.user === undefined) {
      context.addIssue({ code: "custom", message: "give url, or user with host and database" });
    }
    for (const key of ["host", "port", "user", "database"] as const) {
      if (config.url === undefined || config[key] === undefined) continue;
      context.addIssue({ code: "custom", path: [key], message: "give this or url, not both" });
    }
  },
);
