import type { SourceEntry } from "../../config/model.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import type { Claim, RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { ManagedNode } from "../managed-node.js";
import type { BridgeDeps } from "./deps.js";

export type ServiceDeps = Omit<BridgeDeps, "feed" | "services">;

export interface SourceTraits extends Pick<Source, "recorded" | "partitioned"> {
  /** Those that it has announced. */
  readonly topics: ReadonlySet<string>;
}

/** A part of the Bridge that works on every Source's Records: Files, the black box, the Rules. */
export interface BridgeService {
  /** It comes up before every Source, and goes down after them. */
  readonly lifecycle?: ManagedNode;
  /** Its own Sources. They never end a run, and go down after the others. */
  readonly entries?: readonly SourceEntry[];
  /** A Source has been configured. No Source is activated before all are. */
  configured?(source: string, traits: SourceTraits): void;
  /** The Source has handed a batch over, or may read on. A full log can come between the two. */
  heldBack?(source: string, isHeld: boolean): void;
  /** Asked once for each channel. What a service claims is accepted, even without a route. */
  claim?(source: string, channel: RoutedChannel): Claim | undefined;
  /**
   * Gets each batch of a Source in order, routed or not, and those of its own Sources too. The
   * batch goes to the log only when the promise resolves, so it must mind `deadline`. A rejection
   * keeps the batch out of the log, unacknowledged, and is the Source's or the `emit`'s failure.
   */
  see?(
    source: string,
    records: readonly RoutedRecord[],
    given?: SourceBatch,
  ): Promise<void> | undefined;
  /** Follows every `see`, with the same `records`. `stored` is false if they were kept back. */
  passed?(records: readonly RoutedRecord[], stored: Promise<boolean>): void;
  /** The Source has given its last Record, or has failed for good. */
  ended?(source: string): Promise<void> | void;
  /** Resolves when its work on the Records so far is done, and its own have been handed over. */
  settled?(stopped: AbortSignal): Promise<void>;
  /** By `ask`: what it answers on the control socket and to the engine. */
  readonly answers?: Readonly<Record<string, (request: never) => Promise<unknown>>>;
}

/** Each service sees the batch when those before it are done. Most have nothing to wait for. */
export function showBatch(
  services: readonly BridgeService[],
  ...seen: Parameters<NonNullable<BridgeService["see"]>>
): Promise<void> | undefined {
  const showFrom = (first: number): Promise<void> | undefined => {
    for (let index = first; index < services.length; index++) {
      const working = services[index]?.see?.(...seen);
      if (working) return working.then(() => showFrom(index + 1));
    }
    return undefined;
  };
  return showFrom(0)?.catch((error) => {
    passBatch(services, seen[1], Promise.resolve(false));
    throw error;
  });
}

export function passBatch(
  services: readonly BridgeService[],
  ...passed: Parameters<NonNullable<BridgeService["passed"]>>
): void {
  for (const service of services) service.passed?.(...passed);
}
