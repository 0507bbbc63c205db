import { z } from "zod";
import { bucketKeys, requireBothKeys } from "../plugins/destinations/s3/connection.js";
import { fixedPartOf } from "../plugins/measurements/files/strftime.js";
import { FILES_TOPIC, UPLOADER_SOURCE } from "../record/files.js";
import { check } from "./check.js";
import { deliveryKeys } from "./delivery.js";
import type { SectionInput } from "./entries.js";
import type { KeyPath, StageTopics } from "./entry-types.js";
import { reservedIdFaults } from "./id-faults.js";
import { parseInputs } from "./inputs.js";
import type { ConfigKeys } from "./schema.js";

/** The `config` of an `s3` Destination with `receives: files`. */
export const filesDestinationKeys = bucketKeys
  .extend({
    roots: z
      .array(z.string().min(1))
      .default([])
      .describe(
        "Only Files below these folders are read or deleted. By default, where the engine saves Files and its `directory` Sources look.",
      ),
    delete_when_sent: z
      .boolean()
      .default(false)
      .describe(
        "Deletes a File once every Destination that wants it has it, and that is reported.",
      ),
    overwrite: z
      .boolean()
      .default(false)
      .describe(
        "Replaces an object of other content. By default the new File gets a key of its own.",
      ),
    max_rate: deliveryKeys.shape.max_rate,
  })
  .superRefine(requireBothKeys);

export type UploaderSettings = Readonly<ConfigKeys["uploader"]>;

/** Its `roots` are absolute. */
export interface FilesDestination extends Readonly<z.output<typeof filesDestinationKeys>> {
  readonly id: string;
  readonly path: KeyPath;
  readonly inputs: readonly string[];
  readonly exclude: readonly string[];
  readonly renamed_from?: string;
}

export interface FileSettings extends StageTopics {
  readonly uploader: UploaderSettings;
  readonly destinations: readonly FilesDestination[];
  /** With `<data_dir>/files`, the roots of a Destination that names none. */
  readonly ownFolders: readonly string[];
}

type Given = NonNullable<ConfigKeys["destinations"]>[number];

function destinationOf(given: Given, path: KeyPath, parsing: SectionInput): FilesDestination[] {
  const { id, kind, renamed_from } = given;
  const { faults, keys, resolvePath } = parsing;
  const { inputs, exclude, inputOptions } = parseInputs(given, path, faults);
  if (inputOptions.length > 0) {
    const message = "max_rate_hz and drop are for Records; a File is sent whole";
    faults.push({ path: [...path, "inputs"], message });
  }
  if (kind.toLowerCase() !== "s3") {
    faults.push({ path: [...path, "kind"], message: "only the kind s3 receives Files" });
    return [];
  }
  for (const [index, input] of inputs.entries()) {
    if (!keys.datasets.some((dataset) => dataset.id === input)) continue;
    const message = "a Files Destination lists topics, not Datasets";
    faults.push({ path: [...path, "inputs", index], message });
  }
  const where = { ...parsing, base: [...path, "config"] };
  const config = check(filesDestinationKeys, given.config ?? {}, where);
  if (!config) return [];
  return [
    { ...config, roots: config.roots.map(resolvePath), id, path, inputs, exclude, renamed_from },
  ];
}

/** Those in which the configuration itself has Files saved, or looked for. */
function ownFoldersOf({ sources, measurements, resolvePath }: SectionInput): string[] {
  const textAt = (config: unknown, key: string): string[] => {
    const value = (config as Record<string, unknown> | undefined)?.[key];
    return typeof value === "string" ? [value] : [];
  };
  const watched = sources.filter(({ definition }) => definition.kind === "directory");
  return [
    ...watched.flatMap(({ config }) => textAt(config, "path")),
    ...measurements
      .flatMap(({ config }) => textAt(config, "save_local_base_path"))
      .map(fixedPartOf),
  ].map(resolvePath);
}

/** Undefined when no Destination receives Files. */
export async function filesOf(parsing: SectionInput): Promise<FileSettings | undefined> {
  const { keys, faults, resolvePath } = parsing;
  const destinations = (keys.destinations ?? []).flatMap((given, index) =>
    given.receives === "files" ? destinationOf(given, ["destinations", index], parsing) : [],
  );
  if (destinations.length === 0) return undefined;
  faults.push(...reservedIdFaults(keys, UPLOADER_SOURCE, "the status of Files"));
  const { dc_queue } = keys.uploader;
  return {
    uploader: { ...keys.uploader, dc_queue: dc_queue && resolvePath(dc_queue) },
    destinations,
    ownFolders: ownFoldersOf(parsing),
    inputs: destinations.flatMap(({ path, inputs }) =>
      inputs.map((topic, index) => ({ topic, path: [...path, "inputs", index] })),
    ),
    outputs: { [UPLOADER_SOURCE]: FILES_TOPIC },
  };
}
