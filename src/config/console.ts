import { z } from "zod";
import { address } from "../plugins/endpoint.js";

export const consoleKeys = z.strictObject({
  listen: address(8420, 0).prefault("127.0.0.1:8420").describe("Where to listen."),
});

export type ConsoleSettings = z.output<typeof consoleKeys>;
