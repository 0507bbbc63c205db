import { readdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { codeOf } from "../../../support/errors.js";
import { defineMeasurement } from "../../api/measurement.js";
import { readHeadIfAny } from "./kernel-files.js";

/** Drivers report a sensor that is switched off as colder than this. */
const ABSOLUTE_ZERO = -273.15;

function zonesIn(folder: string): string[] {
  try {
    const zones = readdirSync(folder).filter((name) => name.startsWith("thermal_zone"));
    return zones.sort((left, right) => left.length - right.length || (left < right ? -1 : 1));
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "EACCES") return [];
    throw error;
  }
}

function temperatures(folder: string, zones: readonly string[]): Map<string, number> {
  const celsius = new Map<string, number>();
  const names = new Set<string>();
  for (const zone of zones) {
    const type = readHeadIfAny(join(folder, zone, "type"))?.trim() || zone;
    let name = type;
    // A zone keeps its name even while an earlier one of its type cannot be read.
    for (let rank = 2; names.has(name); rank++) name = `${type}_${rank}`;
    names.add(name);
    const degrees = Number.parseInt(readHeadIfAny(join(folder, zone, "temp")) ?? "", 10) / 1000;
    if (degrees > ABSOLUTE_ZERO) celsius.set(name, degrees);
  }
  return celsius;
}

export const thermal = defineMeasurement({
  kind: "thermal",
  description: "The temperature of each of the kernel's thermal zones.",
  config: z.strictObject({
    base_path: z
      .string()
      .min(1)
      .default("/sys/class/thermal")
      .describe("The folder that holds the zones."),
    zones: z
      .array(z.string().min(1))
      .default([])
      .describe("The folders to read, such as `thermal_zone0`. By default, every zone."),
  }),
  sampleSchema: {
    type: "object",
    minProperties: 1,
    additionalProperties: { type: "number", minimum: ABSOLUTE_ZERO },
  },
  create({ base_path, zones }, { resolvePath, log }) {
    const folder = resolvePath(base_path);
    let hasWarned = false;
    return {
      sample() {
        const celsius = temperatures(folder, zones.length > 0 ? zones : zonesIn(folder));
        if (celsius.size > 0) return Object.fromEntries(celsius);
        if (!hasWarned) log.warn({}, `no thermal zone can be read in ${folder}`);
        hasWarned = true;
        return undefined;
      },
    };
  },
});
