import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { convertFile, loadConfigFile } from "../../src/load-config.js";
import { scratch } from "../support/files.js";

const OWN = fileURLToPath(new URL("params", import.meta.url));
const REAL = fileURLToPath(new URL("../../../shared/dc-params", import.meta.url));

/** Whole params files: our own, and DC's where those lie beside the checkout. */
export const PARAMS_FILES = new Map(
  [OWN, REAL].filter(existsSync).flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => name.endsWith(".yaml"))
      .map((name) => [name.replace(".yaml", ""), join(folder, name)]),
  ),
);

/** Leaves out the cases whose file is DC's, where those are absent. A case begins with a name. */
export const withFile = (cases) =>
  cases.filter((one) => existsSync(REAL) || PARAMS_FILES.has([one].flat()[0]));

export const node = (ros__parameters) => ({ ros__parameters });

export const UPTIME = "/dc/measurement/up";

/** One Measurement and a console, with these keys added to each block. */
export function params({ up = {}, out = {}, server = {}, bridge = {}, ...nodes } = {}) {
  return {
    measurement_server: node({
      measurement_plugins: ["up"],
      up: { plugin: "dc_measurements/Uptime", ...up },
      ...server,
    }),
    dc_bridge: node({
      destinations: ["out"],
      out: { type: "console", inputs: [UPTIME], ...out },
      ...bridge,
    }),
    ...nodes,
  };
}

export function saved(content, name = "params.yaml") {
  const file = join(scratch(), name);
  writeFileSync(file, typeof content === "string" ? content : stringify(content));
  return file;
}

export async function loaded(content, options = {}) {
  const warnings = [];
  const warn = (message) => warnings.push(message.replace(/^\S*\//, ""));
  return { ...(await loadConfigFile(saved(content), { ...options, warn })), warnings };
}

export const converted = (content) => convertFile(saved(content), {});
