/**
 * What the RTPS thread runs: every participant of the process. It is an entry of the CLI's bundle.
 *
 * A wake-up costs more than twenty small datagrams. So under light traffic the thread pauses once
 * its sockets are empty, and then reads a burst.
 */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { systemClock as clock } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import type { RemoteEndpoint } from "./discovery.js";
import { type NetworkSettings, UdpNetwork } from "./network.js";
import { RtpsParticipant } from "./participant.js";
import { buffersOf, LARGE_BYTES, SamplePacker } from "./sample-pack.js";
import type { ReceivedSample } from "./subscription.js";
import { type Order, type Report, type Reports, Shared } from "./thread-messages.js";

const PAUSE_MS_MAX = 40;
/** A pause is as long as the smallest socket buffer takes to fill at this rate. */
const PAUSE_BYTES_PER_MS = 40_000;
/** About what the kernel adds to a datagram in that buffer. */
const DATAGRAM_OVERHEAD_BYTES = 1024;
/** After heavy traffic or a loss, datagrams are read at once for this long. */
const BUSY_HOLD_MS = 5000;
/** Under a flood, timers still run this often. */
const TICK_LATE_MS = 20;
const REFRESH_MS = 2000;
/** Discovery is done when nothing new has come for this long. */
const QUIET_MS = 400;

const REPORT_BYTES: number = 512 * 1024;
const SAMPLE_OVERHEAD_BYTES = 200;
/**
 * Past this, the engine's thread is far behind and samples are dropped, which their numbers then
 * show as gaps. Large samples go first.
 */
const UNREAD_BYTES_MAX: number = 96 * 1024 * 1024;
const UNREAD_LARGE_BYTES_MAX: number = 64 * 1024 * 1024;

const port = parentPort as MessagePort;
const shared = new Int32Array(workerData as SharedArrayBuffer);
const hosted = new Map<number, HostedParticipant>();

let timer: NodeJS.Timeout | undefined;
let isTurnScheduled = false;
let hasArrivals = false;
let burstBytes = 0;
let busyUntilMs = 0;
let tickedMs = 0;
let ordersSeen = 0;

interface Waiter {
  readonly ticket: number;
  readonly untilMs: number;
  isDone(nowMs: number): boolean;
}

/** A participant with its sockets, and the reports that wait for the engine's thread. */
class HostedParticipant {
  readonly participant: RtpsParticipant;
  readonly network: UdpNetwork;
  readonly burstMs: number;
  readonly #number: number;
  readonly #handles = new WeakMap<RemoteEndpoint, number>();
  readonly #waiters = new Set<Waiter>();
  readonly #packer = new SamplePacker();
  #lastHandle = 0;
  #reports: Report[] = [];
  #reportBytes = 0;
  #reportDueMs: number = Number.POSITIVE_INFINITY;
  #reportedMs = 0;
  #refreshDueMs: number = clock.monotonicMs() + REFRESH_MS;

  constructor(number: number, network: UdpNetwork, burstMs: number) {
    this.#number = number;
    this.network = network;
    this.burstMs = burstMs;
    this.participant = new RtpsParticipant(network, clock, {
      onEndpoint: (endpoint, alive) => this.#onEndpoint(endpoint, alive),
      onOwnEndpoints: (id, guids) => this.report({ kind: "own", id, guids }),
      onSample: (id, sample) => this.#onSample(id, sample),
    });
    network.onDatagram = (bytes, from): void => {
      this.participant.receive(bytes, from);
      burstBytes += bytes.length + DATAGRAM_OVERHEAD_BYTES;
      hasArrivals = true;
      scheduleTurn();
    };
  }

  report(report: Report): void {
    this.#endPack();
    this.#reports.push(report);
    this.#reportDueMs = 0;
  }

  answerWhen(ticket: number, timeoutMs: number, isDone: Waiter["isDone"]): void {
    this.#waiters.add({ ticket, untilMs: clock.monotonicMs() + timeoutMs, isDone });
  }

  /** Returns when to call again. */
  tick(nowMs: number): number {
    let dueMs = this.participant.tick();
    for (const waiter of this.#waiters) {
      if (nowMs < waiter.untilMs && !waiter.isDone(nowMs)) dueMs = Math.min(dueMs, nowMs + 50);
      else if (this.#waiters.delete(waiter)) this.report({ kind: "answer", ticket: waiter.ticket });
    }
    if (nowMs >= this.#refreshDueMs) {
      this.#refreshDueMs = Number.POSITIVE_INFINITY;
      void this.network
        .refresh()
        .catch(() => undefined)
        .then(() => {
          this.#refreshDueMs = clock.monotonicMs() + REFRESH_MS;
        });
    }
    if (nowMs >= this.#reportDueMs) this.sendReports();
    return Math.min(dueMs, this.#reportDueMs);
  }

  sendReports(): void {
    this.#endPack();
    const moved = this.#reports.flatMap((one) => (one.kind === "samples" ? buffersOf(one) : []));
    const message: Reports = {
      participant: this.#number,
      reports: this.#reports,
      bytes: this.#reportBytes,
    };
    Atomics.add(shared, Shared.unreadBytes, this.#reportBytes);
    port.postMessage(message, moved);
    this.#reports = [];
    this.#reportBytes = 0;
    this.#reportDueMs = Number.POSITIVE_INFINITY;
    this.#reportedMs = clock.monotonicMs();
  }

  #endPack(): void {
    const pack = this.#packer.take();
    if (pack) this.#reports.push(pack);
  }

  #onEndpoint(remote: RemoteEndpoint, alive: boolean): void {
    if (alive) this.#handles.set(remote, ++this.#lastHandle);
    const handle = this.#handles.get(remote) as number;
    const endpoint = { ...remote.data, handle, vendor: remote.peer.data.vendor };
    this.report(alive ? { kind: "found", endpoint } : { kind: "left", handle });
  }

  #onSample(id: number, sample: ReceivedSample): void {
    const { writer, payload } = sample;
    const limit = payload.length >= LARGE_BYTES ? UNREAD_LARGE_BYTES_MAX : UNREAD_BYTES_MAX;
    if (Atomics.load(shared, Shared.unreadBytes) > limit) return;
    this.#packer.add(id, this.#handles.get(writer) as number, clock.wallNs(), sample);
    this.#reportBytes += payload.length + SAMPLE_OVERHEAD_BYTES;
    this.#reportDueMs = Math.min(this.#reportDueMs, this.#reportedMs + this.burstMs);
    if (this.#reportBytes >= REPORT_BYTES) this.sendReports();
  }
}

function scheduleTurn(): void {
  if (!isTurnScheduled) setImmediate(turn);
  isTurnScheduled = true;
}

/** Timers run only when the sockets are empty, so that no repair is asked for what is waiting there. */
function turn(): void {
  isTurnScheduled = false;
  const nowMs = clock.monotonicMs();
  const isDraining = hasArrivals;
  hasArrivals = false;
  if (isDraining) scheduleTurn();
  if (isDraining && nowMs - tickedMs < TICK_LATE_MS + PAUSE_MS_MAX) return;
  tickedMs = nowMs;
  let dueMs = Number.POSITIVE_INFINITY;
  let pauseMs = burstBytes > 0 && !isDraining ? PAUSE_MS_MAX : 0;
  for (const one of hosted.values()) {
    const { receiveBufferBytes } = one.network;
    dueMs = Math.min(dueMs, one.tick(nowMs));
    pauseMs = Math.min(pauseMs, one.burstMs, receiveBufferBytes / PAUSE_BYTES_PER_MS);
    const isBusy = burstBytes > receiveBufferBytes / 8 || one.participant.heldBytes > 0;
    if (isBusy) busyUntilMs = nowMs + BUSY_HOLD_MS;
  }
  burstBytes = 0;
  clearTimeout(timer);
  if (pauseMs > 0 && nowMs >= busyUntilMs) {
    Atomics.wait(shared, Shared.orders, ordersSeen, pauseMs);
    scheduleTurn();
  } else if (hosted.size > 0) timer = setTimeout(scheduleTurn, Math.max(1, dueMs - nowMs));
}

async function open(
  participant: number,
  ticket: number,
  settings: NetworkSettings,
  burstMs: number,
): Promise<void> {
  try {
    const one = new HostedParticipant(participant, await UdpNetwork.open(settings), burstMs);
    hosted.set(participant, one);
    one.report({ kind: "answer", ticket, value: one.participant.prefix });
    scheduleTurn();
  } catch (error) {
    const reports = [{ kind: "answer", ticket, error: messageOf(error) }] as const;
    port.postMessage({ participant, reports, bytes: 0 } satisfies Reports);
  }
}

function obey(order: Order): void {
  if (order.name === "open") return void open(order.participant, order.ticket, ...order.args);
  const one = hosted.get(order.participant);
  if (!one) return;
  const { participant, network } = one;
  const { discovery } = participant;
  switch (order.name) {
    case "subscribe":
      participant.subscribe(...order.args);
      return;
    case "addWriter":
      participant.addWriter(...order.args);
      return;
    case "write":
      participant.write(...order.args);
      return;
    case "remove":
      participant.remove(...order.args);
      return;
    case "discovered":
      one.answerWhen(
        order.ticket,
        order.args[0],
        (nowMs) => nowMs - discovery.lastChangeMs >= QUIET_MS && discovery.isComplete,
      );
      return;
    case "acknowledged":
      one.answerWhen(order.ticket, order.args[0], () => participant.isAcknowledged(order.args[1]));
      return;
    case "writable":
      one.answerWhen(
        order.ticket,
        Number.POSITIVE_INFINITY,
        () => !participant.isFull(...order.args),
      );
      return;
    case "problems": {
      const ownPorts = [...hosted.values()].flatMap((other) => [
        other.network.discoveryPort,
        other.network.dataPort,
      ]);
      const value = {
        ...participant.problems(),
        receiveBufferBytes: network.receiveBufferBytes,
        ownPorts,
      };
      one.report({ kind: "answer", ticket: order.ticket, value });
      return;
    }
    case "close":
      hosted.delete(order.participant);
      participant.close();
      network.close();
      one.report({ kind: "answer", ticket: order.ticket });
      one.sendReports();
      return;
  }
}

port.on("message", (orders: readonly Order[]) => {
  ordersSeen = (ordersSeen + 1) | 0;
  for (const order of orders) obey(order);
  scheduleTurn();
});
