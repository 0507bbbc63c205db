import { stat } from "node:fs/promises";
import { z } from "zod";
import { codeOf } from "../../../support/errors.js";
import { defineMeasurement } from "../../api/measurement.js";
import { word } from "../options.js";
import { COUNT, FLAG, objectOf, TEXT } from "../sample-schema.js";
import { accountName } from "./kernel-files.js";
import { oneAtATime } from "./one-at-a-time.js";

const FORMATS = {
  int: (mode: number): string => (mode & 0o777).toString(8).padStart(3, "0"),
  rwx: (mode: number): string =>
    Array.from("rwxrwxrwx", (letter, index) => (mode & (0o400 >> index) ? letter : "-")).join(""),
};

async function permissionsOf(path: string, format: keyof typeof FORMATS): Promise<object> {
  try {
    const { uid, gid, mode } = await stat(path);
    const [user, group] = [accountName("passwd", uid), accountName("group", gid)];
    const names = { ...(user && { user }), ...(group && { group }) };
    return { ...names, uid, gid, exists: true, permissions: FORMATS[format](mode) };
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return { exists: false };
    throw error;
  }
}

export const permissions = defineMeasurement({
  kind: "permissions",
  description: "Whether a file exists, who owns it, and its mode.",
  config: z.strictObject({
    path: z.string().min(1).describe("The file, folder or device. A link is followed."),
    format: word(["int", "rwx"])
      .default("int")
      .describe("Write the mode as `640` (`int`) or as `rw-r-----` (`rwx`)."),
  }),
  sampleSchema: objectOf(
    { exists: FLAG },
    { user: TEXT, group: TEXT, uid: COUNT, gid: COUNT, permissions: TEXT },
  ),
  create(config, context) {
    const path = context.resolvePath(config.path);
    return { sample: oneAtATime(path, () => permissionsOf(path, config.format)) };
  },
});
