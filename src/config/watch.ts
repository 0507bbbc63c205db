import { z } from "zod";
import type { Sectioning, Supply } from "./section.js";

/** Its keys at the top of a configuration. */
export const watchSections = {
  rules: z.array(z.unknown()).default([]).describe("What opens and resolves Alerts."),
};

export type WatchSettings = Supply;

/** Undefined when the configuration has no use for it. */
export async function watchOf(_parsing: Sectioning): Promise<WatchSettings | undefined> {
  return undefined;
}
