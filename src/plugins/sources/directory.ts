import { defineSource } from "../source.js";

export const directorySource = defineSource({
  kind: "directory",
  create: () => {
    throw new Error("not built yet");
  },
});
