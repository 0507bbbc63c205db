import { pino } from "pino";
import type { Logger, LogLevel } from "../support/logger.js";

/** Logs to standard error: readable on a terminal, and JSON lines anywhere else. */
export async function createLogger(level: LogLevel): Promise<Logger> {
  if (!process.stderr.isTTY) return pino<never>({ level }, process.stderr);
  const { prettyFactory } = await import("pino-pretty");
  const prettify = prettyFactory({ ignore: "pid,hostname", singleLine: true });
  // The terminal's last line may hold a progress bar, which is drawn again below.
  const write = (line: string): unknown => process.stderr.write(`\r\x1b[K${prettify(line)}`);
  return pino<never>({ level }, { write });
}
