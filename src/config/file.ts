import { dirname, resolve } from "node:path";
import { ConfigError } from "../support/errors.js";
import { isParamsFile } from "./dc/nodes.js";
import type { Provenance } from "./model.js";
import { readTextFile } from "./text-file.js";
import { parseYaml, type YamlFile } from "./yaml.js";

export interface ConfigFile extends YamlFile {
  /** A DC params file has its own rules for variables, so its value is as it was written. */
  readonly isDc: boolean;
  readonly provenance: Provenance;
}

export async function readYaml(file: string): Promise<ConfigFile> {
  const text = await readTextFile(file, "dc-engine init writes one to start from");
  const written = parseYaml(file, text);
  if (written.value === null) throw new ConfigError(`${file}:1:1: the configuration is empty`);
  const isDc = isParamsFile(written.value);
  const yaml = isDc || !text.includes("$") ? written : parseYaml(file, text, process.env);
  const { locate, textAt } = yaml;
  return { ...yaml, isDc, provenance: { baseDir: dirname(resolve(file)), locate, textAt } };
}
