/** Where a Measurement's Files go, and how they get there whole. */
import { basename, dirname, join, posix } from "node:path";
import { z } from "zod";
import {
  type Disk,
  makeDirDurably,
  replaceDurably,
  systemDisk,
  unlessMissing,
  withFile,
} from "../../../storage/disk.js";
import { diskShareBytes } from "../../../storage/disk-share.js";
import { codeOf, messageOf } from "../../../support/errors.js";
import type { CollectorContext } from "../../api/measurement.js";
import { TEXT } from "../sample-schema.js";
import { FolderSize } from "./folder-size.js";
import { fixedPartOf, strftime } from "./strftime.js";

export const savingKeys = z.strictObject({
  save_local_base_path: z
    .string()
    .min(1)
    .optional()
    .describe("The folder that Files are saved under. By default, `files` in the data folder."),
  all_base_path: z.string().default("").describe("What both local and remote paths start with."),
  remote_keys: z
    .array(z.string().min(1))
    .default([])
    .describe("The ids of the Destinations that `remote_paths` names."),
  remote_prefixes: z
    .array(z.string())
    .default([])
    .describe("For each of `remote_keys`, a folder between `all_base_path` and the File's path."),
});

type SavingKeys = z.output<typeof savingKeys>;

export function checkPrefixes(keys: SavingKeys, context: z.RefinementCtx): void {
  const [stores, prefixes] = [keys.remote_keys.length, keys.remote_prefixes.length];
  if (stores === 0 || prefixes === 0 || stores === prefixes) return;
  const message = "it needs one prefix for each of remote_keys";
  context.addIssue({ code: "custom", path: ["remote_prefixes"], message });
}

const TEXTS = { type: "object", additionalProperties: TEXT };

/** The members of a sample's JSON Schema that describe the sample's Files. */
export const FILE_FIELDS: Record<string, object> = {
  local_paths: TEXTS,
  remote_paths: { type: "object", additionalProperties: TEXTS },
  base64: TEXTS,
};

export interface NewFile {
  /** The File's key in `local_paths`. */
  readonly key: string;
  readonly extension: string;
  readonly bytes: Uint8Array;
}

/** Files whose names differ only in their extensions. */
export interface FileSet {
  /** Without an extension. */
  readonly template: string;
  readonly extensions: readonly string[];
  /** Gets the name that they share. */
  files(name: string): readonly NewFile[];
}

interface SavedPaths {
  readonly local_paths?: Record<string, string>;
  readonly remote_paths?: Record<string, Record<string, string>>;
}

const STEMS_MAX = 4096;

/**
 * How often each recent path was given out, by any Measurement. The disk cannot tell, since a
 * File may have been uploaded and deleted by now, and its key must not be used again.
 */
const uses = new Map<string, number>();

function nextSuffix(stem: string): string {
  const count = (uses.get(stem) ?? 0) + 1;
  uses.delete(stem);
  uses.set(stem, count);
  if (uses.size > STEMS_MAX) uses.delete(uses.keys().next().value as string);
  return count === 1 ? "" : `_${count}`;
}

export class FileSaver {
  readonly #keys: SavingKeys;
  readonly #context: CollectorContext;
  readonly #disk: Disk;

  constructor(keys: SavingKeys, context: CollectorContext, disk: Disk = systemDisk) {
    this.#keys = keys;
    this.#context = context;
    this.#disk = disk;
  }

  /** On success, all the Files are durable. After a failure or an abort, no File is left. */
  async save(sets: readonly FileSet[], signal?: AbortSignal): Promise<SavedPaths> {
    const { save_local_base_path, all_base_path, remote_keys, remote_prefixes } = this.#keys;
    const date = new Date(Number(this.#context.now() / 1_000_000n));
    const pathOf = (...parts: string[]): string => strftime(posix.join(...parts), date);
    const { files: deps, resolvePath } = this.#context;
    const base = save_local_base_path ? resolvePath(pathOf(save_local_base_path)) : deps.folder;
    const local_paths: Record<string, string> = {};
    const remotes = remote_keys.map((id): [string, Record<string, string>] => [id, {}]);
    try {
      for (const { template, extensions, files } of sets) {
        const stem = join(base, pathOf(all_base_path, template));
        const suffix = await this.#freeSuffix(stem, extensions);
        const folderSize = FolderSize.of(this.#folderOf(template));
        for (const { key, extension, bytes } of files(basename(stem + suffix))) {
          local_paths[key] = stem + suffix + extension;
          await this.#write(local_paths[key], bytes, folderSize);
          for (const [index, [, paths]] of remotes.entries()) {
            const remote = pathOf(all_base_path, remote_prefixes[index] ?? "", template);
            paths[key] = remote.replace(/^\/|\/$/g, "") + suffix + extension;
          }
        }
      }
      signal?.throwIfAborted();
    } catch (error) {
      await this.discard({ local_paths }).catch(() => undefined);
      throw new Error(`cannot save its Files: ${messageOf(error)}`, { cause: error });
    }
    if (sets.length === 0) return {};
    return {
      local_paths,
      ...(remotes.length > 0 && { remote_paths: Object.fromEntries(remotes) }),
    };
  }

  /** Removes the Files of a sample that is discarded. */
  async discard(sample: unknown): Promise<void> {
    const paths = Object.values((sample as SavedPaths).local_paths ?? {});
    await Promise.all(paths.map((path) => this.#disk.remove(path)));
  }

  /** No File is overwritten, since an earlier Record may point to it. */
  async #freeSuffix(stem: string, extensions: readonly string[]): Promise<string> {
    const exists = (path: string): Promise<boolean | undefined> =>
      unlessMissing(withFile(this.#disk.open(path, "r"), async () => true));
    for (;;) {
      const suffix = nextSuffix(stem);
      const taken = await Promise.all(extensions.map((one) => exists(stem + suffix + one)));
      if (!taken.includes(true)) return suffix;
    }
  }

  /** The deepest folder that holds the Files of a template at all times. */
  #folderOf(template: string): string {
    const { save_local_base_path, all_base_path } = this.#keys;
    const { files, resolvePath } = this.#context;
    const base = save_local_base_path ?? files.folder.replaceAll("%", "%%");
    const folder = fixedPartOf(`${dirname(join(base, all_base_path, template))}/`);
    return save_local_base_path ? resolvePath(folder) : folder;
  }

  /** Files must leave space for the log, or all recording would stop at `min_free`. */
  async #assertSpace(dir: string, newBytes: number, folderSize: FolderSize): Promise<void> {
    const { minFreeBytes, hasRetention } = this.#context.files;
    const spareBytes = this.#disk.freeBytes(dir) - minFreeBytes;
    if (spareBytes < newBytes) {
      throw new Error(`the disk of ${dir} would have less free than shipper.min_free`);
    }
    const isWithinShare = (bytes: number): boolean => {
      // Retention deletes the oldest Files at its limit, which must come before new Files are
      // refused.
      const ownBytes = hasRetention ? Math.floor(bytes / 2) : bytes;
      return ownBytes + newBytes <= diskShareBytes(ownBytes, spareBytes);
    };
    if (await folderSize.fits(isWithinShare)) return;
    const remedy = "delete some, or set delete_when_sent or uploader.retention";
    throw new Error(
      `those in ${dir} have their share of the disk above shipper.min_free: ${remedy}`,
    );
  }

  async #write(path: string, bytes: Uint8Array, folderSize: FolderSize): Promise<void> {
    const [disk, dir] = [this.#disk, dirname(path)];
    await makeDirDurably(disk, dir);
    await this.#assertSpace(dir, bytes.length, folderSize);
    folderSize.add(bytes.length);
    const aside = join(dir, `.${basename(path)}.tmp`);
    try {
      await replaceDurably(disk, path, bytes, aside);
    } catch (error) {
      await disk.remove(aside).catch(() => undefined);
      if (codeOf(error) !== "EINVAL") throw error;
      throw new Error(`${messageOf(error)}; a FAT or NTFS disk takes no ":" in a name`);
    }
  }
}
