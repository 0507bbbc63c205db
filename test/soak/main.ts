/** `npm run test:soak -- [--minutes 60] [--seed N] [--log FILE]` */
import { startLongRun } from "../support/long-run.js";

// In a shorter run, the warm-up would not cover the growth of the heap or fill the quotas.
await startLongRun("test/soak/long.ts", { minutes: 60, minutesMin: 20 });
