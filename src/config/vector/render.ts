import { isIP } from "node:net";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { addressText } from "../../plugins/api/endpoint.js";
import { builtInDestinations } from "../../plugins/built-in.js";
import { type Fault, refuse } from "../faults.js";
import { isThinned } from "../inputs.js";
import { isMapping } from "../mapping.js";
import type { Config, DestinationEntry, KeyPath } from "../model.js";
import { forwardServerOf } from "../shipper.js";
import { IDLE_ID, isReservedId, type Routed, Routes, SOURCE_ID } from "./routes.js";
import { SINKS, type SinkContext, type SinkMaker } from "./sinks.js";
import { mergeSnippets, type Table, UNBUFFERED_SINKS } from "./snippets.js";
import { isPathKey } from "./vrl.js";

const HEADER = "# Written by dc-engine at each start. Edit its configuration, not this file.\n";

/** In `status`, the Destination that forwards to Vector. */
export const RELAY_ID = "vector";

const TEMPLATE = /%|\{\{/;

const SHAPE_KEYS: readonly string[] = ["format", "time_key", "time_format"];

const SECRET_KEY = /password|secret|token|key_id|api_key|key_pass|endpoint|uri|headers/i;

export interface Rendering {
  readonly toml: string;
  /** Vector's own, which must exist before it starts. */
  readonly dataDir: string;
  /** What must be taken out of anything that Vector says about the file. */
  readonly secrets: readonly string[];
  /** The Destinations that the engine delivers to by itself. */
  readonly own: readonly DestinationEntry[];
  /** The topics and globs that Vector's components read. */
  readonly inputs: readonly string[];
  /** Whether Vector has anything to do. */
  readonly isNeeded: boolean;
  /** One for each sink that can drop Records, and that nothing of ours can replace. */
  readonly warnings: readonly string[];
}

/** The keys that were written in an entry's `config`, as against those with a default. */
function givenKeys({ raw }: Config, { path }: DestinationEntry): string[] {
  const entries = raw.input.destinations as { config?: object }[] | undefined;
  const given = Object.entries(entries?.[Number(path[1])]?.config ?? {});
  return given.filter(([, value]) => value !== undefined && value !== null).map(([key]) => key);
}

/** Vector's sinks drop what they cannot retry, uncounted, so only those that retry are used. */
async function isOwn(config: Config, entry: DestinationEntry): Promise<boolean> {
  const { mode, address, vector } = config.shipper;
  // There the server is sent everything, so its configuration must have every sink.
  if (mode === "external" && address !== undefined) return false;
  const maker = await makerOf(entry);
  const { path = "" } = entry.config as { path?: string };
  if (maker === SINKS.get("file") && vector.templates && TEMPLATE.test(path)) return false;
  return (
    !maker || maker.drops !== undefined || (isThinned(entry) && entry.definition.kind !== "vector")
  );
}

async function makerOf({ definition }: DestinationEntry): Promise<SinkMaker | undefined> {
  const kind = definition.kind as keyof typeof builtInDestinations;
  const maker = SINKS.get(kind);
  return maker && (await builtInDestinations[kind]()) === definition ? maker : undefined;
}

/** A kind that Vector has a sink for keeps that sink's shape, whoever delivers. */
function withVectorShape(config: Config, entry: DestinationEntry): DestinationEntry {
  const given = givenKeys(config, entry);
  if (given.includes("format") || !SINKS.has(entry.definition.kind)) return entry;
  const time_key = given.includes("time_key") ? entry.shape.time_key : "date";
  return { ...entry, shape: { ...entry.shape, format: "flat", time_key } };
}

/** The routes of a Destination of our own, which are there for snippets. */
function offeredBy({ id, inputs, shape }: DestinationEntry): Routed[] {
  const topics = inputs.filter((input) => input.startsWith("/"));
  const time_key =
    shape.format === "flat" && shape.time_key !== "tag" && isPathKey(shape.time_key)
      ? shape.time_key
      : "date";
  return topics.length === 0 ? [] : [{ id, inputs: topics, shape: { ...shape, time_key } }];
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
  const maker = await makerOf(entry);
  if (!maker) {
    const message = `Vector has no sink for "${kind}", only for the built-in ${[...SINKS.keys()].join(", ")}: use a snippet, or another shipper.mode`;
    faults.push({ path: [...entry.path, "kind"], message });
    return {};
  }
  const context: SinkContext = {
    resolvePath: config.resolvePath,
    refuse: (path, message) => faults.push({ path: [...entry.path, "config", ...path], message }),
    template(path, text): string {
      // Its templates have no escape for either.
      if (templates || !TEMPLATE.test(text)) return text;
      const remedy = "do without them, or set shipper.vector.templates if that is meant";
      context.refuse(path, `Vector would read % and {{ as a template: ${remedy}`);
      return text;
    },
  };
  for (const key of givenKeys(config, entry)) {
    if (maker.keys.includes(key) || SHAPE_KEYS.includes(key)) continue;
    context.refuse([key], "Vector has nothing like it: remove it, or use another shipper.mode");
  }
  const buffer = UNBUFFERED_SINKS.includes(kind)
    ? undefined
    : { type: "disk", max_size: buffer_size };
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

/** Vector can be told to replace `$NAME` before it parses the file, so that is escaped. */
function uninterpolated(toml: string): string {
  return toml.replace(/\$(?=[\w{$.])/g, "\\u0024");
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
  // Only a snippet can mean `SECRET[…]` as a reference.
  const ours = stringify(generated).replaceAll("SECRET[", "SECRET\\u005B");
  return uninterpolated(`${part(false)}${ours}\n${part(true)}`);
}

/** Vector's configuration for these Destinations. Throws a `ConfigError` for what it cannot do. */
export async function renderVector(config: Config): Promise<Rendering> {
  const { shipper, destinations, resolvePath } = config;
  const faults: Fault[] = [];
  if (destinations.length === 0) {
    faults.push({ path: ["destinations"], message: "Vector needs at least one Destination" });
  }
  const own: DestinationEntry[] = [];
  const routed: Routed[] = [];
  const served: [DestinationEntry, Routed][] = [];
  for (const entry of destinations) {
    if (await isOwn(config, entry)) {
      const shaped = withVectorShape(config, entry);
      own.push(shaped);
      // A snippet would get the Records whole.
      if (shipper.vector.snippets.length > 0 && !isThinned(entry))
        routed.push(...offeredBy(shaped));
      if (entry.id.toLowerCase() !== RELAY_ID) continue;
      const message = `"${RELAY_ID}" is the id under which what is sent to Vector is counted`;
      faults.push({ path: [...entry.path, "id"], message });
    } else {
      const message =
        "only Vector can deliver to it, and exclude, max_rate_hz and drop are dc-engine's";
      if (isThinned(entry)) faults.push({ path: entry.path, message });
      const route = routedOf(config, entry, faults);
      routed.push(route);
      served.push([entry, route]);
    }
  }
  const routes = new Routes(routed);
  const sinks: [string, Table][] = [];
  const warnings: string[] = [];
  for (const [entry, route] of served) {
    const { type, ...options } = await sinkOf(config, entry, faults);
    sinks.push([entry.id, { type, inputs: routes.inputsOf(route), ...options }]);
    const drops = SINKS.get(entry.definition.kind)?.drops;
    if (drops) warnings.push(`Vector's sink "${entry.id}" drops Records ${drops}`);
  }
  const snippets = await mergeSnippets(config, routes, faults);
  for (const id of snippets.dropping) {
    warnings.push(
      `Vector's sink "${id}" has no retry_strategy, so it can drop Records that are refused`,
    );
  }
  const isNeeded = sinks.length > 0 || shipper.vector.snippets.length > 0;
  // Vector refuses a configuration without a sink, and someone else may be running it.
  if (sinks.length === 0 && snippets.table.sinks === undefined) {
    sinks.push([IDLE_ID, { type: "blackhole", inputs: [SOURCE_ID] }]);
  }
  const dataDir = resolvePath(shipper.vector.data_dir ?? join(shipper.data_dir, "vector"));
  const unlessEmpty = (table: object): object | undefined =>
    Object.keys(table).length > 0 ? table : undefined;
  const generated = {
    data_dir: dataDir,
    acknowledgements: { enabled: true },
    sources: { [SOURCE_ID]: { type: "fluent", address: listenAddress(config, faults) } },
    transforms: unlessEmpty(routes.transforms()),
    sinks: unlessEmpty(Object.fromEntries(sinks)),
  };
  refuse(config, faults);
  const secrets = [...secretsIn([generated.sinks, snippets.table]), ...snippets.filled].filter(
    Boolean,
  );
  const notes = own.map(
    ({ id, definition }) =>
      `# dc-engine itself delivers to ${id} (${definition.kind}), so it has no sink here.\n`,
  );
  const toml = `${HEADER}${notes.join("")}${joined(generated, snippets.table).trimEnd()}\n`;
  const inputs = [...new Set([...served.flatMap(([{ inputs }]) => inputs), ...snippets.topics])];
  return { toml, dataDir, secrets, own, inputs, isNeeded, warnings };
}
