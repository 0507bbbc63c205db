/** Asks a publisher's node for the definition of its type, as nodes answer from Iron on. */
import type { Definition } from "../../formats/msg/definitions.js";
import { SECTION_RULE } from "../../formats/msg/syntax.js";
import { type DescribedType, msgTextOf, typeHash } from "../../formats/msg/type-hash.js";
import { type Clock, sleep } from "../../support/clock.js";
import type { TypeId } from "./names.js";
import { callService, type ServiceType } from "./services.js";
import type { RosTransport } from "./transport.js";

const SERVICE = "/get_type_description";
const CALL_TIMEOUT_MS = 2000;
/** The graph can show a publisher some time before its node's name and services. */
const GRAPH_WAIT_MS = 2000;
const GRAPH_POLL_MS = 100;
const NODES_ASKED_MAX = 3;

const PARTS: Readonly<Record<string, string>> = {
  TypeDescription:
    "IndividualTypeDescription type_description\nIndividualTypeDescription[] referenced_type_descriptions",
  IndividualTypeDescription: "string<=255 type_name\nField[] fields",
  Field: "string name\nFieldType type\nstring default_value",
  FieldType: "uint8 type_id\nuint64 capacity\nuint64 string_capacity\nstring<=255 nested_type_name",
  TypeSource: "string type_name\nstring encoding\nstring raw_file_contents",
  KeyValue: "string key\nstring value",
};

export const GET_TYPE_DESCRIPTION: ServiceType = {
  type: "type_description_interfaces/srv/GetTypeDescription",
  request: "string type_name\nstring type_hash\nbool include_type_sources",
  response: [
    "bool successful\nstring failure_reason\nTypeDescription type_description\nTypeSource[] type_sources\nKeyValue[] extra_information",
    ...Object.entries(PARTS).map(
      ([name, text]) => `MSG: type_description_interfaces/${name}\n${text}`,
    ),
  ].join(`\n${SECTION_RULE}\n`),
};

interface Response {
  readonly successful: boolean;
  readonly failure_reason: string;
  readonly type_description: {
    readonly type_description: DescribedType;
    readonly referenced_type_descriptions: readonly DescribedType[];
  };
  readonly type_sources: readonly {
    type_name: string;
    encoding: string;
    raw_file_contents: string;
  }[];
}

/** The node's own `.msg` text is preferred, since it has the comments, constants and defaults. */
export function definitionIn(response: Response, { type, typeHash: wanted }: TypeId): Definition {
  if (!response.successful) throw new Error(response.failure_reason.slice(0, 200) || "it refused");
  const { type_description: root, referenced_type_descriptions: used } = response.type_description;
  const files = response.type_sources.filter(({ encoding }) => encoding === "msg");
  const sources = new Map(files.map((file) => [file.type_name, file.raw_file_contents]));
  const assemble = (texts: ReadonlyMap<string, string>): Definition => {
    const sections = [root, ...used].map((one) => {
      const text = texts.get(one.type_name) ?? msgTextOf(one);
      return one === root ? text : `MSG: ${one.type_name.replace("/msg/", "/")}\n${text}`;
    });
    const schema = { name: type, encoding: "ros2msg", text: sections.join(`\n${SECTION_RULE}\n`) };
    return { ...schema, typeHash: typeHash(schema) };
  };
  try {
    const original = assemble(sources);
    if (original.typeHash === wanted) return original;
  } catch {
    // The description says the same in a form that is always readable.
  }
  const described = assemble(new Map());
  if (described.typeHash === wanted) return described;
  throw new Error(`its answer has the hash ${described.typeHash}`);
}

function serversFor(transport: RosTransport, { type, typeHash }: TypeId): string[] {
  const graph = transport.graph();
  const users = graph.filter(
    (endpoint) => endpoint.type === type && endpoint.typeHash === typeHash,
  );
  const names = new Set(users.map(({ node }) => node + SERVICE));
  return graph
    .filter(({ kind, name }) => kind === "server" && names.has(name))
    .map(({ name }) => name);
}

/** Any node that uses the type can answer. Throws when none gives a definition with the hash. */
export async function fetchDefinition(
  transport: RosTransport,
  typed: TypeId,
  clock: Clock,
): Promise<Definition> {
  let servers = serversFor(transport, typed);
  for (
    let waitedMs = 0;
    servers.length === 0 && waitedMs < GRAPH_WAIT_MS;
    waitedMs += GRAPH_POLL_MS
  ) {
    await sleep(clock, GRAPH_POLL_MS, transport.ended);
    servers = serversFor(transport, typed);
  }
  const request = { type_name: typed.type, type_hash: typed.typeHash, include_type_sources: true };
  let failure: unknown = new Error(`no node that uses it serves ${SERVICE.slice(1)}`);
  for (const server of servers.slice(0, NODES_ASKED_MAX)) {
    try {
      const call = { request, timeoutMs: CALL_TIMEOUT_MS };
      return definitionIn(
        (await callService(transport, server, GET_TYPE_DESCRIPTION, call)) as Response,
        typed,
      );
    } catch (cause) {
      failure = new Error(`${server} did not give it: ${(cause as Error).message}`, { cause });
    }
  }
  throw failure;
}
