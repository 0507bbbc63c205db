import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { ConfigError, codeOf, messageOf } from "../support/errors.js";

const FILE_BYTES_MAX: number = 1024 * 1024;

const CAUSES: Readonly<Record<string, string>> = {
  EISDIR: "it is a folder, not a configuration file",
  ERR_ENCODING_INVALID_ENCODED_DATA: "it is not UTF-8 text; save it as UTF-8",
};

/** A small file that a person wrote, without its byte order mark. */
export async function readText(file: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: FILE_BYTES_MAX }));
  if (bytes.length > FILE_BYTES_MAX) throw new Error("such a file has at most 1MiB");
  return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
}

/** The same for a configuration. `remedy` is what to do if it is missing. */
export async function readTextFile(file: string, remedy: string): Promise<string> {
  try {
    return await readText(file);
  } catch (error) {
    const code = codeOf(error) ?? "";
    const cause = code === "ENOENT" ? `there is no such file; ${remedy}` : CAUSES[code];
    throw new ConfigError(`${file}: ${cause ?? messageOf(error)}`);
  }
}
