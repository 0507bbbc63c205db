import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { convertFile, loadConfigFile } from "../../src/load-config.js";
import { scratch } from "../support/files.js";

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
