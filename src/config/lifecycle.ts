import { z } from "zod";
import { duration } from "../plugins/api/options.js";

export const lifecycleKeys = z.strictObject({
  autostart: z
    .boolean()
    .default(true)
    .describe("False leaves the collecting nodes unconfigured until the command `startup`."),
  bond_timeout: duration
    .prefault("4s")
    .describe("A node whose heartbeat fails for this long deactivates them all. 0 is off."),
  attempt_respawn_reconnection: z
    .boolean()
    .default(true)
    .describe("Whether they are activated again once every heartbeat answers."),
  bond_respawn_max_duration: duration
    .prefault("10s")
    .describe("How long that is waited for. After it they stay down until `startup`."),
});

export type LifecycleSettings = z.output<typeof lifecycleKeys>;
