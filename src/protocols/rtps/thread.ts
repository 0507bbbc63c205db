/**
 * A participant as the engine's thread sees it. RTPS runs on a thread of its own, which goes on
 * reading and acknowledging while the engine's thread waits for a disk.
 */
import { createRequire } from "node:module";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { NetworkSettings } from "./network.js";
import { type DdsSample, forEachSample } from "./sample-pack.js";
import {
  type Commands,
  type DdsEndpoint,
  type Order,
  type Questions,
  type Report,
  type Reports,
  Shared,
} from "./thread-messages.js";
import type { Prefix } from "./wire.js";

/** The thread keeps no sample for long, so a larger young generation would hold only garbage. */
const YOUNG_MIB = 3;

/** From the package's root, since this module also lies in the CLI's bundle. */
const PROGRAM: string = join(
  createRequire(import.meta.url).resolve("dc-engine/package.json"),
  "../dist/cli/rtps-thread.js",
);

export interface DdsEvents {
  onEndpoint(endpoint: DdsEndpoint, alive: boolean): void;
  onOwnEndpoints(id: number, guids: readonly string[]): void;
  onSample(sample: DdsSample, writer: DdsEndpoint): void;
}

/** One thread serves all the participants of the process, and ends with the last of them. */
class RtpsThread {
  static running: RtpsThread | undefined;
  readonly participants = new Map<number, DdsParticipant>();
  readonly #worker: Worker;
  readonly #shared = new Int32Array(new SharedArrayBuffer(8));
  #orders: Order[] = [];
  #lastNumber = 0;

  constructor() {
    this.#worker = new Worker(PROGRAM, {
      workerData: this.#shared.buffer,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_MIB },
    });
    this.#worker.on("message", ({ participant, reports, bytes }: Reports) => {
      Atomics.sub(this.#shared, Shared.unreadBytes, bytes);
      for (const report of reports) this.participants.get(participant)?.take(report);
    });
    this.#worker.on("error", (cause) => {
      const error = new Error(`the DDS thread has failed: ${cause.message}`, { cause });
      for (const participant of this.participants.values()) participant.end(error);
    });
  }

  add(participant: DdsParticipant): number {
    this.participants.set(++this.#lastNumber, participant);
    return this.#lastNumber;
  }

  remove(number: number): void {
    if (!this.participants.delete(number) || this.participants.size > 0) return;
    RtpsThread.running = undefined;
    void this.#worker.terminate();
  }

  /** The orders of one turn of the event loop go in one message. */
  send(order: Order): void {
    if (this.#orders.push(order) > 1) return;
    process.nextTick(() => {
      this.#worker.postMessage(this.#orders);
      this.#orders = [];
      Atomics.add(this.#shared, Shared.orders, 1);
      Atomics.notify(this.#shared, Shared.orders);
    });
  }
}

/** No method throws once the participant has ended: watch `ended`. */
export class DdsParticipant {
  prefix: Prefix = "";
  /** By handle. */
  readonly endpoints: Map<number, DdsEndpoint> = new Map();
  readonly #thread: RtpsThread;
  readonly #number: number;
  readonly #events: DdsEvents;
  readonly #ending = new AbortController();
  readonly #answers = new Map<number, (value?: unknown, error?: string) => void>();
  #lastTicket = 0;

  constructor(events: DdsEvents) {
    RtpsThread.running ??= new RtpsThread();
    this.#thread = RtpsThread.running;
    this.#number = this.#thread.add(this);
    this.#events = events;
  }

  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  async open(settings: NetworkSettings, burstMs: number): Promise<void> {
    try {
      this.prefix = (await this.ask("open", settings, burstMs)) ?? "";
    } catch (error) {
      this.end(error);
    }
    this.ended.throwIfAborted();
  }

  tell<Name extends keyof Commands>(name: Name, ...args: Parameters<Commands[Name]>): void {
    if (!this.ended.aborted) this.#thread.send({ participant: this.#number, name, args } as Order);
  }

  /** Resolves to undefined when the participant ends first. */
  ask<Name extends keyof Questions>(
    name: Name,
    ...args: Parameters<Questions[Name]>
  ): Promise<ReturnType<Questions[Name]> | undefined> {
    if (this.ended.aborted) return Promise.resolve(undefined);
    const ticket = ++this.#lastTicket;
    this.#thread.send({ participant: this.#number, ticket, name, args } as Order);
    return new Promise((resolve, reject) => {
      this.#answers.set(ticket, (value, error) =>
        error === undefined
          ? resolve(value as ReturnType<Questions[Name]>)
          : reject(new Error(error)),
      );
    });
  }

  /** The samples that the thread holds are delivered first. */
  async close(): Promise<void> {
    await this.ask("close");
    this.end(new Error("the participant was closed"));
  }

  /** Only for the thread. */
  end(reason: unknown): void {
    this.#ending.abort(reason);
    for (const answer of this.#answers.values()) answer();
    this.#answers.clear();
    this.#thread.remove(this.#number);
  }

  /** Only for the thread. */
  take(report: Report): void {
    if (report.kind === "samples") {
      forEachSample(report, (sample) => {
        const writer = this.endpoints.get(sample.writerHandle);
        if (writer) this.#events.onSample(sample, writer);
      });
    } else if (report.kind === "found") {
      this.endpoints.set(report.endpoint.handle, report.endpoint);
      this.#events.onEndpoint(report.endpoint, true);
    } else if (report.kind === "left") {
      const endpoint = this.endpoints.get(report.handle) as DdsEndpoint;
      this.endpoints.delete(report.handle);
      this.#events.onEndpoint(endpoint, false);
    } else if (report.kind === "own") this.#events.onOwnEndpoints(report.id, report.guids);
    else {
      this.#answers.get(report.ticket)?.(report.value, report.error);
      this.#answers.delete(report.ticket);
    }
  }
}
