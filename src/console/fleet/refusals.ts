import { AlertRefusal } from "../../storage/alerts/types.js";
import { FetchRefusal } from "../../storage/fetches.js";
import { ConfigError } from "../../support/errors.js";
import { HttpError } from "../http/reply.js";

/** The id in a route's path. `noun` says what it is the id of. */
export function numberOf(id: string, noun: string): number {
  if (/^\d{1,15}$/.test(id)) return Number(id);
  throw new HttpError(404, `there is no such ${noun}: an id is a whole number`);
}

/** Gives a refusal its status. Any other error stays an outage. */
export function asHttpError(error: unknown): never {
  if (error instanceof ConfigError) throw new HttpError(400, error.message);
  if (!(error instanceof FetchRefusal || error instanceof AlertRefusal)) throw error;
  throw new HttpError(error.reason === "unknown" ? 404 : 409, error.message);
}
