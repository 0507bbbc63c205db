import { z } from "zod";
import { address } from "../plugins/api/endpoint.js";

export const consoleKeys = z.strictObject({
  listen: address(8420, 0).prefault("127.0.0.1:8420").describe("Where to listen."),
  token: z
    .string()
    .trim()
    .regex(/^[\x21-\x7e]+$/, "a token is ASCII text without spaces")
    .optional()
    .describe(
      "A bearer token for the API and `/metrics`. Off loopback, only `/health` and `/ready` " +
        "are served without one.",
    ),
});

export interface ConsoleSettings extends z.output<typeof consoleKeys> {
  /** Tells someone who waits to open the page. The console then records from the start. */
  announce?(url: string): void;
}
