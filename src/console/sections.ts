import { type Handler, pathOf, requireGet } from "./http/listener.js";
import type { MetricsDeps } from "./metrics.js";
import type { ViewDeps, Views } from "./views.js";

export interface SectionDeps extends MetricsDeps {
  viewParts(): Promise<ViewDeps>;
}

/** `/metrics` and the views. Each is loaded at its first request, so a scrape starts no view. */
export class Sections {
  readonly #deps: SectionDeps;
  #metrics: Promise<Handler> | undefined;
  #views: Promise<Views> | undefined;

  constructor(deps: SectionDeps) {
    this.#deps = deps;
  }

  readonly handle: Handler = async (request, response) => {
    if (pathOf(request) !== "/metrics") return (await this.views()).handle(request, response);
    requireGet(request);
    this.#metrics ??= import("./metrics.js").then((module) => module.metricsHandler(this.#deps));
    return (await this.#metrics)(request, response);
  };

  views(): Promise<Views> {
    this.#views ??= import("./views.js").then(async ({ Views }) =>
      Views.open(await this.#deps.viewParts()),
    );
    return this.#views;
  }

  /** Call it when no more requests can come. */
  async close(): Promise<void> {
    await (await this.#views?.catch(() => undefined))?.close();
  }
}
