/** Turns the keys, the URL and libpq's variables into the driver's settings, as libpq reads them. */
import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";
import pg from "pg";
import { codeOf, messageOf } from "../../../support/errors.js";
import { quoteName } from "../sql-layout.js";
import { type PostgresConfig, TLS_FILE_KEYS, TLS_KEYS, tlsKeys } from "./config.js";

export type Server = Omit<PostgresConfig, "table"> & { resolvePath(path: string): string };

type Tls = Pick<PostgresConfig, (typeof TLS_KEYS)[number]>;

export interface Connection {
  /** The settings of each attempt, in order. */
  readonly attempts: readonly pg.ClientConfig[];
  readonly requiresBinding: boolean;
  /** Set in each transaction: a pooler refuses it at start-up, and shares what a session sets. */
  readonly searchPath: string | undefined;
}

/** In `options`, white space ends an argument unless a backslash comes before it. */
const SEARCH_PATH = /(?<=^|(?<!\\)\s)(?:-c\s*|--)search[_-]path=((?:\\.|[^\s\\])*)/gis;

/**
 * The mode of a configuration that names none. A configuration that asks for TLS in another way
 * gets verification.
 */
function impliedMode(given: Tls, query: URLSearchParams): Tls["sslmode"] {
  const ssl = query.get("ssl");
  if (TLS_FILE_KEYS.some((key) => given[key])) return "verify-full";
  if (ssl === "0" || ssl === "false") return "disable";
  if (ssl === "no-verify") return "require";
  return ssl || query.get("sslnegotiation") === "direct" ? "verify-full" : undefined;
}

function tlsOf(server: Server, query: URLSearchParams): Tls {
  const given: Tls = Object.fromEntries(
    TLS_KEYS.map((key) => [key, server[key] ?? (query.get(key) || undefined)]),
  );
  given.sslmode ??= impliedMode(given, query);
  const settings = TLS_KEYS.map((key) => {
    if (given[key] !== undefined) return [key, given[key]];
    const variable = `PG${key.replace("_", "").toUpperCase()}`;
    const { data, error } = tlsKeys[key].safeParse(process.env[variable] || undefined);
    if (error) throw new Error(`the variable ${variable}: ${error.issues[0]?.message}`);
    return [key, data];
  });
  const tls: Tls = Object.fromEntries(settings);
  if (tls.sslrootcert !== "system") return tls;
  return { ...tls, sslmode: "verify-full", sslrootcert: undefined };
}

function secureOptions(tls: Tls, { resolvePath }: Server): ConnectionOptions {
  const read = (key: (typeof TLS_FILE_KEYS)[number]): Buffer | undefined => {
    const path = tls[key];
    try {
      return path === undefined ? undefined : readFileSync(resolvePath(path));
    } catch (error) {
      // Node's message quotes the path, which may be a key that was pasted in its place.
      throw new Error(`cannot read the file that ${key} names: ${codeOf(error)}`);
    }
  };
  const options = { ca: read("sslrootcert"), cert: read("sslcert"), key: read("sslkey") };
  if (tls.sslmode === "verify-full") return options;
  if (tls.sslmode === "verify-ca" && !options.ca) {
    throw new Error("sslmode=verify-ca needs sslrootcert");
  }
  const checksIssuer = tls.sslmode === "verify-ca" || (tls.sslmode === "require" && !!options.ca);
  return { ...options, rejectUnauthorized: checksIssuer, checkServerIdentity: () => undefined };
}

/** Whether each attempt uses TLS. */
function triesOf({ sslmode = "prefer", channel_binding }: Tls, host: string): boolean[] {
  if (sslmode === "disable" || host.startsWith("/")) return [false];
  if (channel_binding === "require") return [true];
  if (sslmode === "allow") return [false, true];
  return sslmode === "prefer" ? [true, false] : [true];
}

function addressOf(server: Server): pg.ClientConfig {
  const { url, host = "127.0.0.1", port = 5432, user, password, database } = server;
  if (url === undefined) return { host, port, user, password, database };
  const address = new URL(url);
  // The driver would let these replace our settings.
  for (const key of [...TLS_KEYS, "ssl", "sslnegotiation", "options"]) {
    address.searchParams.delete(key);
  }
  if (password !== undefined) address.searchParams.set("password", password);
  return { connectionString: address.href };
}

export function connectionOf(server: Server): Connection {
  const query = new URLSearchParams(URL.parse(server.url ?? "")?.search);
  const tls = tlsOf(server, query);
  const options = query.get("options") || process.env.PGOPTIONS || "";
  const inOptions = [...options.matchAll(SEARCH_PATH)].at(-1)?.[1]?.replace(/\\(.)/gs, "$1");
  const address = addressOf(server);
  const { host } = new pg.Client({ ...address, ssl: true });
  const attempts = triesOf(tls, host).map((isSecure) => ({
    ...address,
    fallback_application_name: "dc-engine",
    keepAlive: true,
    options: options.replace(SEARCH_PATH, "").trim(),
    ssl: isSecure && secureOptions(tls, server),
    sslnegotiation: isSecure ? (query.get("sslnegotiation") ?? undefined) : "postgres",
    enableChannelBinding: isSecure && tls.channel_binding !== "disable",
  }));
  return {
    attempts: attempts as pg.ClientConfig[],
    requiresBinding: tls.channel_binding === "require",
    searchPath: server.schema === undefined ? inOptions : quoteName(server.schema),
  };
}

export function clientOf(attempt: pg.ClientConfig): pg.Client {
  const client = new pg.Client(attempt);
  // In place of empty options the driver takes PGOPTIONS, search path and all.
  const { connectionParameters } = client as unknown as { connectionParameters: pg.ClientConfig };
  connectionParameters.options = attempt.options;
  return client;
}

export function lacksTls(error: unknown): boolean {
  return messageOf(error).includes("does not support SSL");
}

/**
 * Whether the next try, with TLS or without, could fare better. Unlike libpq, it does not send a
 * wrong password again in plain text.
 */
export function mayTryNext({ ssl }: pg.ClientConfig, cause: unknown): boolean {
  if (!ssl) return cause instanceof pg.DatabaseError;
  // 28000 is what pg_hba.conf answers.
  const isRefused = /^(28000$|ERR_SSL_|EPROTO$)/.test(codeOf(cause) ?? "");
  return isRefused || lacksTls(cause) || messageOf(cause).includes("before secure TLS connection");
}

/**
 * For `channel_binding=require`: calls `refuse` when the login takes any other course, before the
 * driver has sent the password or a proof of it.
 */
export function requireBinding({ connection }: pg.Client, refuse: (reason: string) => void): void {
  const unbound = (): void =>
    refuse("channel_binding is require, and the server does not offer SCRAM-SHA-256-PLUS over TLS");
  let isBound = false;
  connection.on("authenticationCleartextPassword", unbound);
  connection.on("authenticationMD5Password", unbound);
  connection.on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
    if (!("encrypted" in connection.stream && mechanisms.includes("SCRAM-SHA-256-PLUS"))) unbound();
  });
  // The driver fails the login if the signature in this message is wrong.
  connection.on("authenticationSASLFinal", () => {
    isBound = true;
  });
  connection.once("readyForQuery", () => isBound || unbound());
}
