/** A Destination with `receives: files`, and the Uploader's settings under `files`. */
import { z } from "zod";
import { fixedPartOf } from "../../plugins/measurements/files/strftime.js";
import { PART_BYTES_MIN } from "../files.js";
import type { Param } from "./param.js";
import type { Placed } from "./placed.js";
import { localBasePath } from "./saving.js";
import type { Translation } from "./translation.js";

const DAY_MS = 86_400_000;

const count = z.int().min(0, "it cannot be negative");

/** `bucketKeys` are the block's keys that say where the bucket is. */
export function filesDestinationOf(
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
