import { z } from "zod";
import type { Sectioning, Supply } from "./section.js";

/** Its keys at the top of a configuration. */
export const captureSections = {
  captures: z.array(z.unknown()).default([]).describe("The black box."),
};

export type CaptureSettings = Supply;

/** Undefined when the configuration has no use for it. */
export async function capturesOf(_parsing: Sectioning): Promise<CaptureSettings | undefined> {
  return undefined;
}
