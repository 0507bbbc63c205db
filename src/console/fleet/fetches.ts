import { FetchRequests } from "../../actors/link/fetch-requests.js";
import type { Runtime } from "../../actors/runtime.js";
import type { Fetch } from "../../record/fetch.js";
import type { FleetStore } from "../../storage/alerts/types.js";
import { FetchRefusal } from "../../storage/fetches.js";
import { ConfigError } from "../../support/errors.js";
import type { FetchBody } from "../api.js";
import { HttpError } from "../http/reply.js";
import type { CaptureFile } from "./capture-file.js";

const LISTED_MAX = 1000;

function numberOf(id: string): number {
  if (/^\d{1,15}$/.test(id)) return Number(id);
  throw new HttpError(404, "there is no such fetch: an id is a whole number");
}

function asHttpError(error: unknown): never {
  if (error instanceof ConfigError) throw new HttpError(400, error.message);
  if (!(error instanceof FetchRefusal)) throw error;
  throw new HttpError(error.reason === "unknown" ? 404 : 409, error.message);
}

export class FetchesView {
  readonly #requests: FetchRequests;

  constructor({
    dataDir,
    runtime,
    store,
  }: { dataDir: string; runtime: Runtime; store: FleetStore }) {
    const robots = async (): Promise<string[]> => (await store.health()).map((one) => one.robot_id);
    this.#requests = new FetchRequests(dataDir, runtime.clock, robots);
  }

  async list(): Promise<{ fetches: Fetch[] }> {
    return { fetches: await this.#requests.list(LISTED_MAX) };
  }

  add({ robot_id, start, end, topics }: FetchBody): Promise<Fetch> {
    return this.#requests.add(robot_id, { start, end, topics }).catch(asHttpError);
  }

  get(id: string): Promise<Fetch> {
    return this.#requests.get(numberOf(id)).catch(asHttpError);
  }

  cancel(id: string): Promise<Fetch> {
    return this.#requests.cancel(numberOf(id)).catch(asHttpError);
  }

  async file(id: string): Promise<CaptureFile> {
    const { path, bytes } = await this.get(id);
    if (path === null || bytes === null) throw new HttpError(404, `fetch ${id} has no file`);
    return { path, bytes };
  }
}
