import { stat } from "node:fs/promises";
import { OptionError } from "../../../support/errors.js";
import { defineSource } from "../../api/source.js";
import { directoryConfig } from "./config.js";
import { DirectoryScanner } from "./scanner.js";

export const directorySource = defineSource({
  kind: "directory",
  description: "Makes a Record for each finished file in a folder, so that it is uploaded.",
  config: directoryConfig,
  topics: ({ topic }) => [topic],
  create: (config, context) => ({
    resumes: true,
    async configure() {
      const path = context.resolvePath(config.path);
      // The Source waits for a folder that is not visible yet.
      const stats = await stat(path).catch(() => undefined);
      if (stats && !stats.isDirectory()) throw new OptionError(["path"], `${path} is not a folder`);
    },
    read: (signal) => new DirectoryScanner(config, context).batches(signal),
  }),
});
