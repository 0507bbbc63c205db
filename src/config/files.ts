import { z } from "zod";
import type { Sectioning, Supply } from "./section.js";

/** Its keys at the top of a configuration. */
export const fileSections = {
  uploader: z.strictObject({}).prefault({}).describe("The Uploader of Files."),
};

export type FileSettings = Supply;

/** Undefined when the configuration has no use for it. */
export async function filesOf(_parsing: Sectioning): Promise<FileSettings | undefined> {
  return undefined;
}
