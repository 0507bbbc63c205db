import type { Config } from "../config/model.js";

/** Below this many samples a second, a small heap costs no CPU. */
const LIGHT_HZ_MAX = 200;

/** Measurements on timers are all that makes Records, and they make few. */
export function isLightLoad({ sources, measurements }: Config): boolean {
  const hz = measurements.reduce((sum, { settings }) => sum + 1000 / settings.polling_interval, 0);
  return sources.length === 0 && hz > 0 && hz <= LIGHT_HZ_MAX;
}
