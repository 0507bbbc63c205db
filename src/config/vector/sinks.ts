/** The Vector sink that stands in for each kind of Destination. */

import { unescape as percentDecoded } from "node:querystring";
import type { z } from "zod";
import { stepsOf } from "../../formats/payload-value.js";
import { addressText } from "../../plugins/api/endpoint.js";
import type { builtInDestinations } from "../../plugins/built-in.js";
import type { KeyPath } from "../model.js";
import { isPathKey, pathOf } from "./vrl.js";

type Kind = keyof typeof builtInDestinations;

type ConfigOf<Name extends Kind> = z.output<
  NonNullable<Awaited<ReturnType<(typeof builtInDestinations)[Name]>>["config"]>
>;

/** Paths start at the Destination's `config`. */
export interface SinkContext {
  refuse(path: KeyPath, message: string): void;
  /** Returns text for an option that Vector reads as a template, if it can stay text there. */
  template(path: KeyPath, text: string): string;
  resolvePath(path: string): string;
}

export interface SinkMaker<Config = unknown> {
  /** The keys of `config` that the sink honours. */
  readonly keys: readonly string[];
  /** When it drops what it was given, where no option prevents that. */
  readonly drops?: string;
  make(config: Config, context: SinkContext): { readonly type: string; [option: string]: unknown };
}

const encoding = { codec: "json" };
const lines = { method: "newline_delimited" };

/** By default a sink drops a batch at a 401, 403 or 404, and its disk buffer frees the events. */
export const RETRY_ALL = { type: "all" };

const wholeSeconds = (ms: number): number => Math.ceil(ms / 1000);

const file: SinkMaker<ConfigOf<"file">> = {
  keys: ["path"],
  drops: "when it cannot open or write the file",
  make: ({ path }, { template, resolvePath }) => ({
    type: "file",
    path: template(["path"], resolvePath(path)),
    encoding,
  }),
};

/** Vector pastes the name into its SQL. A plain one is left for SQL to fold, as in DC. */
function sqlName(table: string): string {
  return table.replace(/"(?:[^"]|"")+"|[^".]+/g, (part) =>
    /^("|[A-Za-z_]\w*$)/.test(part) ? part : `"${part}"`,
  );
}

function postgresUrl(config: ConfigOf<"postgres">): string {
  const { url, host = "127.0.0.1", port = 5432, user = "", password, database = user } = config;
  const server = `${encodeURIComponent(user)}@${addressText({ host, port })}`;
  const endpoint = new URL(url ?? `postgres://${server}/${encodeURIComponent(database)}`);
  if (password !== undefined) endpoint.password = encodeURIComponent(password);
  return endpoint.href;
}

const postgres: SinkMaker<ConfigOf<"postgres">> = {
  keys: ["url", "host", "port", "user", "password", "database", "table", "timeout"],
  drops: "at any error from PostgreSQL, such as a refused login",
  make(config, { refuse }) {
    const { table, host, timeout } = config;
    if (table === undefined) refuse(["table"], "Vector creates no tables: name an existing one");
    const isHost = host === undefined || URL.canParse(`http://${addressText({ host, port: 1 })}`);
    if (!isHost || /[/@?#]/.test(host ?? "")) {
      refuse(["host"], "Vector needs a host name or an IP address here");
      return { type: "postgres" };
    }
    const request = { timeout_secs: wholeSeconds(timeout) };
    return {
      type: "postgres",
      endpoint: postgresUrl(config),
      table: sqlName(table ?? ""),
      request,
    };
  },
};

const s3: SinkMaker<ConfigOf<"s3">> = {
  keys: [
    "bucket",
    "endpoint",
    "region",
    "force_path_style",
    "access_key_id",
    "secret_access_key",
    "key_prefix",
    "batch",
    "timeout",
  ],
  make(config, { template }) {
    const { bucket, endpoint, access_key_id, secret_access_key, key_prefix, batch } = config;
    return {
      type: "aws_s3",
      bucket,
      endpoint,
      encoding,
      framing: lines,
      region: config.region ?? (process.env.AWS_REGION || "us-east-1"),
      retry_strategy: RETRY_ALL,
      force_path_style: config.force_path_style ?? endpoint !== undefined,
      key_prefix: template(["key_prefix"], key_prefix.replace(/[^/]$/, "$&/")) || undefined,
      auth: access_key_id && { access_key_id, secret_access_key },
      batch: { max_bytes: batch.max_size, timeout_secs: wholeSeconds(batch.max_age) },
      request: { timeout_secs: wholeSeconds(config.timeout) },
    };
  },
};

const kafka: SinkMaker<ConfigOf<"kafka">> = {
  keys: [
    "brokers",
    "client_id",
    "tls",
    "sasl",
    "timeout",
    "topic",
    "key",
    "max_message_size",
    "compression",
  ],
  drops: "when the topic is missing or forbidden",
  make(config, { refuse, resolvePath }) {
    const { topic, key, tls, sasl, compression } = config;
    if (topic === undefined) refuse(["topic"], "Vector needs one Kafka topic for every Record");
    if (!isPathKey(key ?? "")) refuse(["key"], "Vector cannot name a key with these characters");
    const [ca_file, crt_file, key_file] = [tls?.ca_file, tls?.cert_file, tls?.key_file].map(
      (path) => path && resolvePath(path),
    );
    return {
      type: "kafka",
      topic,
      compression,
      encoding,
      bootstrap_servers: config.brokers.map(addressText).join(","),
      key_field: key && pathOf(...stepsOf(key)),
      socket_timeout_ms: config.timeout,
      // By default it gives a message up after five minutes.
      message_timeout_ms: 0,
      tls: tls && { enabled: true, ca_file, crt_file, key_file, key_pass: tls.key_passphrase },
      sasl: sasl && { ...sasl, enabled: true, mechanism: sasl.mechanism.toUpperCase() },
      librdkafka_options: {
        acks: "all",
        "client.id": config.client_id,
        "message.max.bytes": String(config.max_message_size),
      },
    };
  },
};

const http: SinkMaker<ConfigOf<"http">> = {
  keys: ["url", "method", "headers", "body", "compression", "max_body", "timeout"],
  make(config, { refuse, template }) {
    const { url, body, compression } = config;
    if (body === "object") refuse(["body"], "Vector sends batches: choose array or lines");
    const { username, password } = new URL(url);
    const user = percentDecoded(username);
    const headers = Object.entries(config.headers).map(([name, value]) => [
      name,
      template(["headers", name], value),
    ]);
    return {
      type: "http",
      method: config.method.toLowerCase(),
      compression,
      encoding,
      uri: template(["url"], url.replace(/^([^/]*\/\/)[^/?]*@/, "$1")),
      auth: user ? { strategy: "basic", user, password: percentDecoded(password) } : undefined,
      framing: body === "lines" ? lines : undefined,
      retry_strategy: RETRY_ALL,
      batch: { max_bytes: config.max_body },
      request: { timeout_secs: wholeSeconds(config.timeout), headers: Object.fromEntries(headers) },
    };
  },
};

const vector: SinkMaker<ConfigOf<"vector">> = {
  keys: ["address"],
  make: ({ address }) => ({ type: "vector", address: addressText(address) }),
};

const stdout: SinkMaker = {
  keys: [],
  make: () => ({ type: "console", target: "stdout", encoding }),
};

export const SINKS: ReadonlyMap<string, SinkMaker> = new Map<Kind, SinkMaker>([
  ["console", stdout],
  ["file", file],
  ["postgres", postgres],
  ["s3", s3],
  ["kafka", kafka],
  ["http", http],
  ["vector", vector],
]);
