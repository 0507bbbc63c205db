/** Sends Alerts to Prometheus Alertmanager's API v2, and repeats the open ones, which it would forget. */
import { dirname, join } from "node:path";
import { z } from "zod";
import { HttpClient } from "../../protocols/http/client.js";
import { ALERT_STATUSES, type AlertPayload, inertInChat } from "../../record/alert.js";
import { type DcRecord, millisOf } from "../../record/record.js";
import { makeDirDurably, readIfPresent, replaceDurably, systemDisk } from "../../storage/disk.js";
import { sleep } from "../../support/clock.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import { OutageLog } from "../../support/outage-log.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../api/destination.js";
import { duration } from "../api/options.js";
import { httpConfig } from "./http/config.js";
import { serverTimeout, serverUrl } from "./server-options.js";

const OWN_LABELS: readonly string[] = ["alertname", "robot", "severity", "part"];

const labelName = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, "a label's name has letters, digits and _")
  .refine((name) => !OWN_LABELS.includes(name), "dc-engine sets this label");

const config = z.strictObject({
  url: serverUrl(/^https?:$/, "http://127.0.0.1:9093").describe(
    "Alertmanager's address. A user and password in it are sent as Basic authentication.",
  ),
  headers: httpConfig.shape.headers,
  labels: z
    .record(labelName, z.string())
    .default({})
    .describe("Added to each Alert, such as `site: north`."),
  resend_interval: duration
    .refine((ms) => ms >= 100 && ms <= 3_600_000, "it is from 100ms to 1h")
    .meta({ title: "duration" })
    .prefault("30s")
    .describe(
      "How often the open Alerts are sent again. Alertmanager ends one after 30 such times without.",
    ),
  timeout: serverTimeout,
});

type AlertmanagerConfig = z.output<typeof config>;

/** An Alert outlives so many missed repeats, so that a restart of the engine does not page anew. */
const RESENDS_MISSED = 30;

const ALERTS_PER_REQUEST = 500;

/** Far more than anyone can attend to. Only a sender that never resolves its Alerts gets here. */
const FIRING_MAX = 100_000;

/** The header `Date` has whole seconds, so a smaller difference between the clocks means nothing. */
const CLOCK_SLACK_MS = 2000;

const FORMAT = 1;

const texts = z.record(z.string(), z.string());

/** An Alert that Alertmanager has, or is about to get. `startsMs` is by Alertmanager's clock. */
const firingAlert = z.object({ labels: texts, annotations: texts, startsMs: z.number() });
const savedState = z.object({
  version: z.literal(FORMAT),
  firing: z.array(z.tuple([z.string(), firingAlert])),
});

type Firing = z.output<typeof firingAlert>;

const transition = z.looseObject({
  alert_id: z.number(),
  robot_id: z.string().min(1),
  alert_type: z.string().min(1),
  status: z.enum(ALERT_STATUSES),
  severity: z.string(),
});

function transitionOf(record: DcRecord): AlertPayload {
  if (transition.safeParse(record.data).success) return record.data as AlertPayload;
  throw new BadRecordError(
    `the Record on ${record.topic} is no Alert: give alertmanager only /dc/alerts`,
  );
}

class AlertmanagerDestination implements Destination {
  readonly #config: AlertmanagerConfig;
  readonly #context: DestinationContext;
  readonly #client: HttpClient;
  readonly #apiPath: string;
  readonly #statePath: string;
  readonly #outage: OutageLog;
  /** A repeat must not overtake a resolution. */
  readonly #mutex = new Mutex();
  /** By robot and type. */
  #firing = new Map<string, Firing>();
  #offsetMs = 0;
  #closed = new AbortController();
  #repeating: Promise<void> | undefined;

  constructor(keys: AlertmanagerConfig, context: DestinationContext) {
    const url = new URL(keys.url);
    this.#config = keys;
    this.#context = context;
    this.#client = new HttpClient({ url, headers: keys.headers, timeoutMs: keys.timeout });
    this.#apiPath = `${url.pathname.replace(/(\/api\/v2(\/alerts)?)?\/?$/, "")}/api/v2/alerts${url.search}`;
    this.#statePath = join(
      context.dataDir,
      "alertmanager",
      `${encodeURIComponent(context.id)}.json`,
    );
    this.#outage = new OutageLog(
      context.log,
      context.clock,
      "keep the open Alerts alive in Alertmanager",
    );
  }

  check(record: DcRecord): void {
    transitionOf(record);
  }

  async connect(signal: AbortSignal): Promise<void> {
    this.#firing = await this.#load();
    // An empty list tests the address and the login, and the answer tells the server's time.
    await this.#post([], signal);
    await this.#send([...this.#firing.values()], [], signal);
    this.#closed = new AbortController();
    this.#repeating = this.#repeat(this.#closed.signal);
  }

  write({ records, signal, sent }: DestinationBatch): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      // Our clock may have been set since the last answer told the server's time.
      await this.#post([], signal, sent);
      const before = this.#firing;
      const after = new Map(before);
      for (const record of records) this.#apply(after, record);
      const changed = [...after].filter(([key, alert]) => before.get(key) !== alert);
      // An Alert that opened and ended within the batch is in neither, and so pages nobody.
      const ended = [...before].filter(
        ([key, { labels }]) => after.get(key)?.labels.severity !== labels.severity,
      );
      if (changed.length + ended.length === 0) return;
      const alertsOf = (entries: [string, Firing][]): Firing[] => entries.map(([, alert]) => alert);
      await this.#send(alertsOf(changed), alertsOf(ended), signal, sent);
      await makeDirDurably(systemDisk, dirname(this.#statePath));
      await replaceDurably(
        systemDisk,
        this.#statePath,
        JSON.stringify({ version: FORMAT, firing: [...after] }),
      );
      this.#firing = after;
    });
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#repeating;
    this.#client.close();
  }

  #apply(firing: Map<string, Firing>, record: DcRecord): void {
    const { alert_id, robot_id, alert_type, status, severity, late, text, message, pos_x, pos_y } =
      transitionOf(record);
    const key = JSON.stringify([robot_id, alert_type]);
    const known = firing.get(key);
    if (status !== "open") {
      if (known?.annotations.alert_id !== String(alert_id)) return;
      if (status === "resolved") firing.delete(key);
      else firing.set(key, { ...known, annotations: { ...known.annotations, status } });
      return;
    }
    if (late) return;
    if (firing.size >= FIRING_MAX)
      throw new BadRecordError(`${FIRING_MAX} Alerts are open already`);
    const [alertname = alert_type, ...part] = alert_type.split(":");
    const labels = {
      ...this.#config.labels,
      alertname,
      robot: robot_id,
      severity,
      ...(part.length > 0 && { part: part.join(":") }),
    };
    const annotations = {
      summary: String(text ?? `${robot_id}: ${alert_type}`),
      alert_id: String(alert_id),
      status,
      opened_at: new Date(millisOf(record.time)).toISOString(),
      ...(message && { description: inertInChat(String(message)) }),
      ...(typeof pos_x === "number" && { position: `${pos_x}, ${pos_y}` }),
    };
    firing.set(key, { labels, annotations, startsMs: known?.startsMs ?? this.#serverMs() });
  }

  async #load(): Promise<Map<string, Firing>> {
    const text = (await readIfPresent(systemDisk, this.#statePath))?.toString();
    try {
      return new Map(text === undefined ? [] : savedState.parse(JSON.parse(text)).firing);
    } catch (error) {
      // New Alerts must still page.
      const lack = "so the Alerts that were open before this start will lapse in Alertmanager";
      this.#context.log.error(
        { cause: messageOf(error) },
        `${this.#statePath} is damaged, ${lack}`,
      );
      return new Map();
    }
  }

  async #repeat(closed: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.#context.clock, this.#config.resend_interval, closed);
      if (closed.aborted) return;
      try {
        await this.#mutex.runExclusive(() => this.#send([...this.#firing.values()], [], closed));
        this.#outage.worked();
      } catch (error) {
        if (!closed.aborted) this.#outage.failed(error);
      }
    }
  }

  #serverMs(): number {
    return millisOf(this.#context.clock.wallNs()) + this.#offsetMs;
  }

  async #send(
    open: readonly Firing[],
    ended: readonly Firing[],
    signal: AbortSignal,
    sent?: (bytes: number) => void,
  ): Promise<void> {
    const nowMs = this.#serverMs();
    const until =
      (endsMs: number) =>
      ({ labels, annotations, startsMs }: Firing): object => {
        const [startsAt, endsAt] = [Math.min(startsMs, nowMs), endsMs].map((ms) =>
          new Date(ms).toISOString(),
        );
        return { labels, annotations, startsAt, endsAt };
      };
    const alerts = [
      ...ended.map(until(nowMs)),
      ...open.map(until(nowMs + RESENDS_MISSED * this.#config.resend_interval)),
    ];
    for (let start = 0; start < alerts.length; start += ALERTS_PER_REQUEST) {
      await this.#post(alerts.slice(start, start + ALERTS_PER_REQUEST), signal, sent);
    }
  }

  async #post(
    alerts: readonly object[],
    signal: AbortSignal,
    sent?: (bytes: number) => void,
  ): Promise<void> {
    const body = Buffer.from(JSON.stringify(alerts));
    const headers = { "content-type": "application/json" };
    const answer = await this.#client.request({
      method: "POST",
      path: this.#apiPath,
      headers,
      body,
      signal,
      sent,
    });
    // What is sent is always well formed, so a refusal is a fault of the set-up, and no Alert is parked.
    if (answer.status < 200 || answer.status >= 300) throw new Error(this.#client.describe(answer));
    const offsetMs = Date.parse(answer.headers.date ?? "") - millisOf(this.#context.clock.wallNs());
    this.#offsetMs = Math.abs(offsetMs) > CLOCK_SLACK_MS ? offsetMs : 0;
  }
}

export const alertmanagerDestination: DestinationDefinition<
  "alertmanager",
  AlertmanagerConfig,
  z.input<typeof config>
> = defineDestination({
  kind: "alertmanager",
  description:
    "Pages through Prometheus Alertmanager: keeps the open Alerts firing there, and resolves them.",
  config,
  create: (keys, context): Destination => new AlertmanagerDestination(keys, context),
});
