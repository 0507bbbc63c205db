import { defineSource } from "../source.js";

export const kafkaSource = defineSource({
  kind: "kafka",
  create: () => {
    throw new Error("not built yet");
  },
});
