/** The Destinations of the node `dc_bridge`, in the dialect before passthrough and after. */
import { z } from "zod";
import { addressText, tcpPort } from "../../plugins/api/endpoint.js";
import { fixedPartOf } from "../../plugins/measurements/files/strftime.js";
import { FILES_TOPIC } from "../../record/files.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { PART_BYTES_MIN } from "../schema.js";
import type { Param } from "./param.js";
import type { Placed } from "./placed.js";
import type { RawMode } from "./raw.js";
import { localBasePath } from "./saving.js";
import type { Translation } from "./translation.js";

// A Destination with `receives: files`, and the Uploader's settings under `files`.

const DAY_MS = 86_400_000;

const count = z.int().min(0, "it cannot be negative");

/** `bucketKeys` are the block's keys that say where the bucket is. */
function filesDestinationOf(
  name: string,
  block: Param,
  bucketKeys: object,
  dc: Translation,
): Placed<object> {
  const type = block.get("type");
  if (type.text()?.toLowerCase() !== "s3") type.refuse("only the type s3 receives Files");
  const inputs = block.get("inputs").required();
  // These shape Records, and DC allows them on any Destination.
  block.get("batch_timeout_secs").as(z.int().positive());
  for (const key of ["time_key", "time_format"]) block.get(key).text();
  const base = localBasePath(dc);
  return block.gives({
    id: block.gives(name),
    kind: "s3",
    receives: "files",
    inputs: inputs.gives(dc.topicsIn(inputs)),
    config: {
      ...bucketKeys,
      roots: [base.with(fixedPartOf(base.value))],
      delete_when_sent: dc.nodes.dc_bridge.get("files.delete_when_sent").kept(),
    },
  });
}

function partSizeOf(param: Param): Placed<number | undefined> {
  const bytes = param.as(count);
  if (bytes === undefined || bytes >= PART_BYTES_MIN) return param.gives(bytes);
  param.warn("S3 takes no part under 5 MiB, so that size is used");
  return param.gives(PART_BYTES_MIN);
}

function warnOfPreviews(files: Param): void {
  const [thumbnails, probe] = [files.get("thumbnails.enabled"), files.get("ffprobe_binary")];
  files.get("thumbnails.max_dimension").as(count);
  files.get("thumbnails.ffmpeg_binary").text();
  if (thumbnails.flag(false)) thumbnails.warn("thumbnails are not built, so none is uploaded");
  if (probe.text()) probe.warn("it has no effect: the duration of a video is not reported");
}

/** The section `uploader`. In DC, a limit of 0 is none. */
export function uploaderOf({ nodes: { dc_bridge: node } }: Translation): object {
  const files = node.get("files");
  const [bytes, days] = [files.get("retention.max_bytes"), files.get("retention.max_age_days")];
  const [threshold, age] = [files.get("multipart_threshold_bytes"), days.duration(DAY_MS)];
  const dir = node.get("uploader.data_dir").expanded();
  files.get("delete_when_sent").flag(false);
  warnOfPreviews(files);
  return {
    multipart_threshold: threshold.gives(threshold.as(count)),
    part_size: partSizeOf(files.get("multipart_part_size_bytes")),
    retention: {
      max_size: bytes.gives(bytes.as(count) || undefined),
      max_age: age.value === "0s" ? undefined : age,
    },
    dc_queue: dir.with(dir.value && `${dir.value}/queue/upload`),
  };
}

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
