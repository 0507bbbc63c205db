import type { Readiness } from "../actors/shipper/port.js";
import { type Handler, pathOf, requireGet } from "./http/listener.js";
import type { PipelineParts } from "./pipeline/view.js";
import type { ViewParts, Views } from "./views.js";

export interface SectionParts extends Pick<PipelineParts, "dataDir" | "runtime" | "status"> {
  readiness(): Promise<Readiness> | Readiness;
  viewParts(): Promise<ViewParts>;
}

/** `/metrics` and the views. Each is loaded at its first request, so a scrape starts no view. */
export class Sections {
  readonly #parts: SectionParts;
  #metrics: Promise<Handler> | undefined;
  #views: Promise<Views> | undefined;

  constructor(parts: SectionParts) {
    this.#parts = parts;
  }

  readonly handle: Handler = async (request, response) => {
    if (pathOf(request) !== "/metrics") return (await this.views()).handle(request, response);
    requireGet(request);
    this.#metrics ??= import("./metrics.js").then((module) => module.metricsHandler(this.#parts));
    return (await this.#metrics)(request, response);
  };

  views(): Promise<Views> {
    this.#views ??= import("./views.js").then(
      async ({ Views }) => new Views(await this.#parts.viewParts()),
    );
    return this.#views;
  }

  /** Call it when no more requests can come. */
  async close(): Promise<void> {
    await (await this.#views?.catch(() => undefined))?.close();
  }
}
