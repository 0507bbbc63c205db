/** Passthrough: TOML files of the user's, whose components join those that are generated. */

import { parse, TomlError } from "smol-toml";
import { NESTING_MAX } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { messageOf } from "../../support/errors.js";
import type { Fault } from "../faults.js";
import { isMapping } from "../mapping.js";
import type { Config } from "../model.js";
import { readTextFile } from "../text-file.js";
import { expandVariables, mayReveal, UNSET_IN_SECRET } from "../variables.js";
import { isFromEngine, isReservedId, type Routes } from "./routes.js";
import { RETRY_ALL } from "./sinks.js";

export type Table = Record<string, unknown>;

const SECTIONS: readonly string[] = ["sources", "transforms", "sinks", "enrichment_tables"];

/** Of one file. Finding a line takes a pass over it. */
const FAULTS_MAX = 20;

const OWN_SETTINGS: ReadonlyMap<string, string> = new Map([
  ["data_dir", "shipper.vector.data_dir sets it"],
  ["acknowledgements", "they are always on"],
]);

/** The types of sink that have a `retry_strategy`, as of Vector 0.57. */
const RETRYING_SINKS: readonly unknown[] = [
  "appsignal",
  "aws_s3",
  "axiom",
  "azure_logs_ingestion",
  "datadog_events",
  "gcp_stackdriver_logs",
  "gcp_stackdriver_metrics",
  "honeycomb",
  "http",
  "keep",
  "prometheus_remote_write",
];

/** These neither batch nor wait for a server. */
export const UNBUFFERED_SINKS: readonly unknown[] = ["console", "blackhole"];

interface Merged {
  readonly table: Table;
  /** The topics and globs that the components read. */
  readonly topics: readonly string[];
  /** The sinks of Records that have no way to retry a refused request. */
  readonly dropping: readonly string[];
  /** The values in which a variable was filled in. */
  readonly filled: readonly string[];
}

interface Snippet {
  readonly file: string;
  readonly table: Table;
  /** Records a fault at the first line that has the word. */
  refuse(word: string, message: string): void;
}

/** The parser keeps no positions. */
function lineOf(text: string, word: string): number {
  const has = (line: string): boolean =>
    !line.trimStart().startsWith("#") &&
    (line.includes(`"${word}"`) || line.split(/[\s.=[\]{},"']+/).includes(word));
  const lines = text.split("\n");
  const header = lines.findIndex((line) => line.trimStart().startsWith("[") && has(line));
  return Math.max(header < 0 ? lines.findIndex(has) : header, 0) + 1;
}

async function readSnippet(file: string, report: (message: string) => void): Promise<Snippet[]> {
  try {
    const text = await readTextFile(file, "copy the snippet there, or take it off the list");
    // So that 1 and 1.0 stay apart.
    const table = parse(text, { integersAsBigInt: true, maxDepth: NESTING_MAX });
    let count = 0;
    const refuse: Snippet["refuse"] = (word, message) => {
      if (count++ < FAULTS_MAX) report(`${file}:${lineOf(text, word)}: ${message}`);
    };
    return [{ file, table, refuse }];
  } catch (error) {
    // The rest of the parser's message quotes the file, which may hold a secret.
    const [cause] = messageOf(error).split("\n");
    report(
      `${error instanceof TomlError ? `${file}:${error.line}:${error.column}: ` : ""}${cause}`,
    );
    return [];
  }
}

function inputsOf(component: Table): string[] {
  return [component.inputs ?? []].flat().map(String);
}

class SnippetMerger {
  readonly filled: string[] = [];
  readonly topics: string[] = [];
  readonly merged: Table = Object.create(null);
  readonly #routes: Routes;
  /** Who has each component's id, and each top-level setting. */
  readonly #ids: Map<string, string>;
  readonly #settings = new Map<string, string>();

  constructor({ destinations }: Config, routes: Routes) {
    this.#routes = routes;
    this.#ids = new Map(destinations.map(({ id }) => [id, "a Destination"]));
  }

  add(snippet: Snippet): void {
    const { table, refuse } = snippet;
    let components = 0;
    this.#expand(snippet, table);
    for (const [key, value] of Object.entries(table)) {
      if (!SECTIONS.includes(key)) this.#addSetting(snippet, key, value);
      else if (!isMapping(value)) refuse(key, `write each of its components as [${key}.NAME]`);
      else {
        for (const [id, component] of Object.entries(value)) {
          components++;
          this.#addComponent(snippet, key, id, component);
        }
      }
    }
    if (components === 0) refuse("", `it has none of these: ${SECTIONS.join(", ")}`);
  }

  /** Since 0.57 Vector leaves `${NAME}` as it is, and would send that for a password. */
  #expand(snippet: Snippet, parent: object, name = ""): void {
    for (const [key, value] of Object.entries(parent)) {
      const word = Array.isArray(parent) ? name : key;
      if (typeof value === "object") this.#expand(snippet, value, word);
      if (typeof value !== "string") continue;
      const fault = (message: string): void =>
        snippet.refuse(word, mayReveal(value, [name, word]) ? UNSET_IN_SECRET : message);
      const text = expandVariables(value, process.env, fault);
      if (text !== value) this.filled.push(text);
      (parent as Table)[key] = text;
    }
  }

  /** The sinks that the engine's Records reach, directly or through transforms. */
  sinksOfRecords(): [id: string, sink: Table][] {
    const entriesOf = (section: string): [string, Table][] =>
      Object.entries((this.merged[section] ?? {}) as Record<string, Table>);
    const fed = new Set<string | undefined>();
    const isFed = ([, component]: [string, Table]): boolean =>
      inputsOf(component).some((input) => isFromEngine(input) || fed.has(input.split(".")[0]));
    for (let count = -1; count < fed.size; ) {
      count = fed.size;
      for (const [id] of entriesOf("transforms").filter(isFed)) fed.add(id);
    }
    return entriesOf("sinks").filter(isFed);
  }

  #addSetting({ file, refuse }: Snippet, key: string, value: unknown): void {
    const why = OWN_SETTINGS.get(key) ?? this.#settings.get(key);
    if (why) refuse(key, `remove ${key}: ${why}`);
    this.#settings.set(key, `${file} sets it`);
    this.merged[key] = value;
  }

  #addComponent({ file, refuse }: Snippet, section: string, id: string, component: unknown): void {
    const owner = isReservedId(id) ? "a generated component" : this.#ids.get(id);
    if (owner) refuse(id, `the id "${id}" is taken by ${owner}`);
    else if (id.includes(".")) refuse(id, `Vector allows no "." in the id "${id}"`);
    else if (!isMapping(component) || typeof component.type !== "string") {
      refuse(id, `${section}.${id} needs a type`);
    } else {
      for (const input of inputsOf(component)) {
        if (this.#routes.offer(input)) {
          this.topics.push(...this.#routes.topicsOf(input));
          continue;
        }
        const hint = didYouMean(input, this.#routes.names);
        refuse(input, `no Destination has the topic of the route "${input}" as an input${hint}`);
      }
    }
    this.#ids.set(id, `a component of ${file}`);
    this.merged[section] ??= Object.create(null);
    (this.merged[section] as Table)[id] = component;
  }
}

/**
 * All the snippets as one table. Vector acknowledges a Record once each sink has delivered it or has
 * it in a disk buffer, so one sink without that would stall the others, and have Records sent again.
 */
export async function mergeSnippets(
  config: Config,
  routes: Routes,
  faults: Fault[],
): Promise<Merged> {
  const merger = new SnippetMerger(config, routes);
  for (const [index, given] of config.shipper.vector.snippets.entries()) {
    const path = ["shipper", "vector", "snippets", index];
    const report = (message: string): unknown => faults.push({ path, message });
    for (const snippet of await readSnippet(config.resolvePath(given), report)) merger.add(snippet);
  }
  const { merged: table, topics, filled } = merger;
  if (faults.length > 0) return { table, topics, filled, dropping: [] };
  const dropping: string[] = [];
  for (const [id, sink] of merger.sinksOfRecords()) {
    if (UNBUFFERED_SINKS.includes(sink.type)) continue;
    const [given] = [sink.buffer].flat() as (Table | undefined)[];
    const max_size = BigInt(config.shipper.vector.buffer_size);
    if (given?.type !== "disk")
      sink.buffer = { type: "disk", max_size, when_full: given?.when_full };
    if (RETRYING_SINKS.includes(sink.type)) sink.retry_strategy ??= RETRY_ALL;
    else dropping.push(id);
  }
  return { table, topics, filled, dropping };
}
