import { isIP } from "node:net";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { builtInDestinations } from "../../plugins/built-in.js";
import { addressText } from "../../plugins/endpoint.js";
import { type Fault, refuse } from "../faults.js";
import { isMapping } from "../mapping.js";
import type { Config, DestinationEntry, KeyPath } from "../model.js";
import { forwardServerOf } from "../shipper.js";
import { isReservedId, type Routed, Routes, SOURCE_ID } from "./routes.js";
import { SINKS, type SinkContext } from "./sinks.js";
import { mergeSnippets, type Table } from "./snippets.js";
import { isPathKey } from "./vrl.js";

const HEADER = "# Written by dc-engine at each start. Edit its configuration, not this file.\n";

const SHAPE_KEYS: readonly string[] = ["format", "time_key", "time_format"];

const SECRET_KEY = /password|secret|token|key_id|api_key|key_pass|endpoint|uri|headers/i;

export interface Rendering {
  readonly toml: string;
  /** Vector's own, which must exist before it starts. */
  readonly dataDir: string;
  /** What must be taken out of anything that Vector says about the file. */
  readonly secrets: readonly string[];
}

/** The keys that were written in an entry's `config`, as against those with a default. */
function givenKeys({ raw }: Config, { path }: DestinationEntry): string[] {
  const entries = raw.input.destinations as { config?: object }[] | undefined;
  const given = Object.entries(entries?.[Number(path[1])]?.config ?? {});
  return given.filter(([, value]) => value !== undefined && value !== null).map(([key]) => key);
}

/** Vector writes the flat shape only, so that is the default here, and with it `date`. */
function routedOf(config: Config, entry: DestinationEntry, faults: Fault[]): Routed {
  const { id, inputs, shape } = entry;
  const given = givenKeys(config, entry);
  const fault = (path: KeyPath, message: string): unknown =>
    faults.push({ path: [...entry.path, ...path], message });
  if (isReservedId(id)) fault(["id"], `"${id}" is the id of a generated Vector component`);
  if (id.includes(".")) fault(["id"], 'Vector allows no "." in an id');
  if (entry.renamed_from) fault(["renamed_from"], "Vector cannot take another id's buffer over");
  for (const [index, input] of inputs.entries()) {
    if (!input.startsWith("/")) fault(["inputs", index], "Vector takes topics, not Datasets");
  }
  if (given.includes("format") && shape.format !== "flat") {
    fault(["config", "format"], "Vector writes only the flat format");
  }
  const time_key = given.includes("time_key") ? shape.time_key : "date";
  if (time_key === "tag" || !isPathKey(time_key)) {
    fault(["config", "time_key"], "Vector cannot keep the time under this name");
  }
  return { id, inputs, shape: { ...shape, format: "flat", time_key } };
}

async function sinkOf(config: Config, entry: DestinationEntry, faults: Fault[]): Promise<Table> {
  const { kind } = entry.definition;
  const { templates, buffer_size } = config.shipper.vector;
  const maker = SINKS.get(kind);
  const builtIn = maker && (await builtInDestinations[kind as keyof typeof builtInDestinations]());
  if (!maker || builtIn !== entry.definition) {
    const message = `Vector has no sink for "${kind}", only for the built-in ${[...SINKS.keys()].join(", ")}: use a snippet, or another shipper.mode`;
    faults.push({ path: [...entry.path, "kind"], message });
    return {};
  }
  const context: SinkContext = {
    resolvePath: config.resolvePath,
    refuse: (path, message) => faults.push({ path: [...entry.path, "config", ...path], message }),
    template(path, text): string {
      // Its templates have no escape for either.
      if (templates || !/%|\{\{/.test(text)) return text;
      const remedy = "do without them, or set shipper.vector.templates if that is meant";
      context.refuse(path, `Vector would read % and {{ as a template: ${remedy}`);
      return text;
    },
  };
  for (const key of givenKeys(config, entry)) {
    if (maker.keys.includes(key) || SHAPE_KEYS.includes(key)) continue;
    context.refuse([key], "Vector has nothing like it: remove it, or use another shipper.mode");
  }
  const buffer = kind === "console" ? undefined : { type: "disk", max_size: buffer_size };
  return { ...maker.make(entry.config, context), buffer };
}

function listenAddress({ shipper }: Config, faults: Fault[]): string {
  const { host: dialled, port } = forwardServerOf(shipper);
  const host = shipper.vector.bind_host ?? dialled.replace(/^localhost$/i, "127.0.0.1");
  if (isIP(host) === 0) {
    const message = `Vector cannot listen on the name "${host}": give it an IP address here`;
    faults.push({ path: ["shipper", "vector", "bind_host"], message });
  }
  return addressText({ host, port });
}

/** Vector can replace `$NAME` and `SECRET[…]` before it parses the file, so they are escaped. */
function uninterpolated(toml: string): string {
  return toml.replace(/\$(?=[\w{$.])/g, "\\u0024").replaceAll("SECRET[", "SECRET\\u005B");
}

function secretsIn(value: unknown, isSecret = false): string[] {
  if (typeof value === "string") return isSecret ? [value, URL.parse(value)?.password ?? ""] : [];
  const members = Object.entries(isMapping(value) || Array.isArray(value) ? value : {});
  return members.flatMap(([key, member]) => secretsIn(member, isSecret || SECRET_KEY.test(key)));
}

/** A snippet's plain settings have to come before the first table. */
function joined(generated: Table, snippets: Table): string {
  const part = (tables: boolean): string => {
    const isTabular = (value: unknown): boolean => isMapping([value].flat()[0]);
    const members = Object.entries(snippets).filter(([, value]) => isTabular(value) === tables);
    return stringify(Object.fromEntries(members), { numbersAsFloat: true }).trimStart();
  };
  return `${HEADER}${part(false)}${uninterpolated(stringify(generated))}\n${part(true)}`;
}

/** Vector's configuration for these Destinations. Throws a `ConfigError` for what it cannot do. */
export async function renderVector(config: Config): Promise<Rendering> {
  const { shipper, destinations, resolvePath } = config;
  const faults: Fault[] = [];
  if (destinations.length === 0) {
    faults.push({ path: ["destinations"], message: "Vector needs at least one Destination" });
  }
  const routed = destinations.map((entry) => routedOf(config, entry, faults));
  const routes = new Routes(routed);
  const sinks: [string, Table][] = [];
  for (const [index, entry] of destinations.entries()) {
    const { type, ...options } = await sinkOf(config, entry, faults);
    sinks.push([entry.id, { type, inputs: routes.inputsOf(routed[index] as Routed), ...options }]);
  }
  const snippets = await mergeSnippets(config, routes, faults);
  const dataDir = resolvePath(shipper.vector.data_dir ?? join(shipper.data_dir, "vector"));
  const generated = {
    data_dir: dataDir,
    acknowledgements: { enabled: true },
    sources: { [SOURCE_ID]: { type: "fluent", address: listenAddress(config, faults) } },
    transforms: routes.transforms(),
    sinks: Object.fromEntries(sinks),
  };
  refuse(config, faults);
  const secrets = secretsIn([generated.sinks, snippets]).filter((secret) => secret !== "");
  return { toml: `${joined(generated, snippets).trimEnd()}\n`, dataDir, secrets };
}
