/** `npm run test:chaos -- [--minutes 20] [--seed N] [--log FILE] [--light]` */
import { startLongRun } from "../support/long-run.js";

await startLongRun("test/chaos/long.ts", { minutes: 20, flags: ["light"] });
