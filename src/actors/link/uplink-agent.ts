/** The robot's side of a link: what it tells the server, and what the server may ask of it. */
import type {
  LinkPeer,
  UplinkHandler,
  UplinkHost,
  UplinkSettings,
} from "../../plugins/api/link.js";
import { type AnsweredBy, answerPeer, answerWith, askingPeer } from "../requests.js";
import { AlertSender } from "./alert-sender.js";
import { FetchResponder } from "./fetch-responder.js";
import { HealthReporter } from "./health-reporter.js";
import type { UplinkDeps } from "./uplink-deps.js";

export class UplinkAgent implements UplinkHost {
  readonly origin: string;
  readonly engine: string;
  readonly bytesPerSecond: number | undefined;
  readonly #deps: UplinkDeps;
  #fetches: FetchResponder | undefined;

  constructor(deps: UplinkDeps) {
    this.origin = deps.origin;
    this.engine = deps.engine;
    this.bytesPerSecond = deps.entry.max_rate;
    this.#deps = deps;
  }

  open(server: LinkPeer, settings: UplinkSettings): UplinkHandler {
    const ask = askingPeer<"server">(server);
    const alerts = new AlertSender(this.#deps, ask, server.ended);
    this.#fetches ??= new FetchResponder(this.#deps, settings);
    const fetches = this.#fetches;
    const health = new HealthReporter(this.#deps, alerts, fetches);
    void alerts.run();
    void health.run(ask, settings.health_interval, server.ended);
    const robot = answerWith<AnsweredBy<"robot">>({
      changeAlert: (change) => alerts.apply(change),
      listHistory: () => fetches.timeline(),
      prepareFetch: (request) => fetches.prepare(request),
      readFetch: (request) => fetches.read(request),
      endFetch: ({ key }) => fetches.end(key),
    });
    return {
      answer: (request) => answerPeer({ robot }, request),
      joinAlerts: () => alerts.send(),
      beforeRecords: () => Promise.all([alerts.goFirst(), health.goFirst()]),
    };
  }

  async stop(): Promise<void> {
    await this.#fetches?.stop();
  }
}
