import { FetchRequests } from "../../actors/link/fetch-requests.js";
import type { Runtime } from "../../actors/runtime.js";
import type { Fetch } from "../../record/fetch.js";
import type { FleetStore } from "../../storage/alerts/types.js";
import type { FetchBody } from "../api.js";
import { HttpError } from "../http/reply.js";
import type { CaptureFile } from "./capture-file.js";
import { asHttpError, numberOf } from "./refusals.js";

const LISTED_MAX = 1000;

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

  async list(robot?: string): Promise<{ fetches: Fetch[] }> {
    return { fetches: await this.#requests.list(LISTED_MAX, robot) };
  }

  add({ robot_id, start, end, topics }: FetchBody): Promise<Fetch> {
    return this.#requests.add(robot_id, { start, end, topics }).catch(asHttpError);
  }

  get(id: string): Promise<Fetch> {
    return this.#requests.get(numberOf(id, "fetch")).catch(asHttpError);
  }

  cancel(id: string): Promise<Fetch> {
    return this.#requests.cancel(numberOf(id, "fetch")).catch(asHttpError);
  }

  async file(id: string): Promise<CaptureFile> {
    const { path, bytes } = await this.get(id);
    if (path === null || bytes === null) throw new HttpError(404, `fetch ${id} has no file`);
    return { path, bytes };
  }
}
