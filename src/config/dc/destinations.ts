/** The Destinations of the node `dc_bridge`, in the dialect before passthrough and after. */
import { z } from "zod";
import { addressText, tcpPort } from "../../plugins/api/endpoint.js";
import { FILES_TOPIC } from "../../record/files.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { filesDestinationOf } from "./files.js";
import type { Param } from "./param.js";
import type { Placed } from "./placed.js";
import type { RawMode } from "./raw.js";
import type { Translation } from "./translation.js";

const TYPES = ["console", "file", "postgres", "s3", "vector"] as const;

function texts(block: Param, keys: readonly string[]): Record<string, Placed<unknown>> {
  return Object.fromEntries(keys.map((key) => [key, block.get(key).gives(block.get(key).text())]));
}

/** DC hands the text to Vector, which fills in dates and fields. */
function noteTemplate(param: Param, dc: Translation): void {
  if (!/%|\{\{/.test(String(param.value))) return;
  dc.needsVector ??= param;
  dc.hasTemplates = true;
}

function bucketOf(block: Param): object {
  block.get("bucket").required();
  return {
    ...texts(block, ["bucket", "region", "endpoint", "key_prefix", "access_key_id"]),
    secret_access_key: block.get("secret_access_key").expanded(),
    force_path_style: block.get("force_path_style").kept(),
  };
}

const OWN_KEYS: Record<(typeof TYPES)[number], (block: Param, dc: Translation) => object> = {
  console: () => ({}),
  file(block, dc): object {
    const path = block.get("path").required();
    noteTemplate(path, dc);
    return { path: path.expanded() };
  },
  postgres(block): object {
    for (const key of ["user", "password", "database", "table"]) block.get(key).required();
    return {
      ...texts(block, ["host"]),
      port: block.get("port").kept(),
      ...texts(block, ["user", "database", "table"]),
      password: block.get("password").expanded(),
    };
  },
  s3(block, dc): object {
    noteTemplate(block.get("key_prefix"), dc);
    return { ...bucketOf(block), batch: { max_age: block.get("batch_timeout_secs").duration() } };
  },
  vector(block, dc): object {
    dc.needsVector ??= block.get("type");
    const host = block.get("host").required();
    const address = {
      host: host.text() ?? "",
      port: block.get("port").required().as(tcpPort) ?? 0,
    };
    return { address: host.gives(addressText(address)) };
  },
};

function destinationOf(
  name: string,
  block: Param,
  gained: Placed<string>[],
  dc: Translation,
): object {
  const type = block.get("type").required();
  const kind = type.as(z.enum(TYPES));
  const inputs = block.get("inputs");
  if (gained.length === 0) inputs.required();
  if (!kind) block.isSettled = true;
  return block.gives({
    id: block.gives(name),
    kind: type.gives(kind),
    inputs: inputs.gives([...dc.topicsIn(inputs), ...gained]),
    config: {
      ...(kind && OWN_KEYS[kind](block, dc)),
      format: "flat",
      ...texts(block, ["time_key", "time_format"]),
    },
  });
}

export function destinationsOf(dc: Translation, raw: RawMode | undefined): Placed<object[]> {
  const node = dc.nodes.dc_bridge;
  const list = node.get("destinations").required();
  const ofRecords = new Map<string, Param>();
  const ofFiles: object[] = [];
  for (const [name, block] of dc.listed(node, "destinations")) {
    const receivesFiles = block.get("receives").as(z.enum(["records", "files"])) === "files";
    if (receivesFiles) ofFiles.push(filesDestinationOf(name, block, bucketOf(block), dc));
    else ofRecords.set(name, block);
  }
  // Inputs that a Destination gains by being named elsewhere.
  const gains: [naming: Param, input: Placed<string>][] = raw ? [[raw.destination, raw.input]] : [];
  const metadata = node.get("files.metadata_destination");
  metadata.text();
  if (ofFiles.length > 0) gains.push([metadata.required(), metadata.gives(FILES_TOPIC)]);
  for (const [naming] of gains) {
    const name = naming.text();
    if (name === undefined || ofRecords.has(name)) continue;
    naming.refuse(
      `no Destination of Records is named "${name}"${didYouMean(name, ofRecords.keys())}`,
    );
  }
  const gainsOf = (name: string): Placed<string>[] =>
    gains.filter(([naming]) => naming.text() === name).map(([, input]) => input);
  const rest = [...ofRecords].map(([name, block]) => destinationOf(name, block, gainsOf(name), dc));
  return list.gives([...rest, ...ofFiles]);
}
