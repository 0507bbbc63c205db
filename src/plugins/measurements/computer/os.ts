import { cpus, release, totalmem, type } from "node:os";
import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { AMOUNT, COUNT, objectOf, TEXT } from "../sample-schema.js";
import { readHeadIfAny } from "./kernel-files.js";

function distribution(): string {
  const text = readHeadIfAny("/etc/os-release") ?? readHeadIfAny("/usr/lib/os-release") ?? "";
  return /^PRETTY_NAME=(["']?)(.+)\1$/m.exec(text)?.[2] ?? type();
}

export const os = defineMeasurement({
  kind: "os",
  description: "The distribution, the kernel, the number of processors and the size of memory.",
  config: z.strictObject({}),
  sampleSchema: objectOf({ os: TEXT, kernel: TEXT, cpus: COUNT, memory: AMOUNT }),
  create() {
    const facts = {
      os: distribution(),
      kernel: release(),
      cpus: cpus().length,
      memory: Math.ceil((totalmem() / 2 ** 30) * 100) / 100,
    };
    return { sample: () => ({ ...facts }) };
  },
});
