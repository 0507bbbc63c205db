/** What the engine's thread and the RTPS thread say to each other. */
import type { EndpointData } from "./announcements.js";
import type { NetworkSettings } from "./network.js";
import type { OutgoingSample, Problems, WriterOptions } from "./participant.js";
import type { SamplePack } from "./sample-pack.js";
import type { SubscriptionOptions } from "./subscription.js";
import type { Prefix } from "./wire.js";

/** Indexes into the shared memory. */
export const Shared = {
  /** Rises with each message to the RTPS thread, to end its pause. */
  orders: 0,
  /** The bytes of samples that the engine's thread has not taken yet. */
  unreadBytes: 1,
} as const;

/** Each has an answer. */
export interface Questions {
  open(settings: NetworkSettings, burstMs: number): Prefix;
  /** Answered when discovery has found nothing new for a while, or at the timeout. */
  discovered(timeoutMs: number): void;
  /** Answered when the participants, or one of them, have all that we sent, or at the timeout. */
  acknowledged(timeoutMs: number, prefix?: Prefix): void;
  /** Answered when a `keep_all` writer's readers have space. */
  writable(id: number): void;
  problems(): Problems & {
    readonly receiveBufferBytes: number;
    readonly ownPorts: readonly number[];
  };
  close(): void;
}

export interface Commands {
  subscribe(id: number, options: SubscriptionOptions): void;
  addWriter(id: number, options: WriterOptions): void;
  write(id: number, sample: OutgoingSample): void;
  remove(id: number): void;
}

type Calls<Table> = {
  [Name in keyof Table]: Table[Name] extends (...args: infer Args) => unknown
    ? { readonly name: Name; readonly args: Args }
    : never;
}[keyof Table];

export type Order = { readonly participant: number } & (
  | Calls<Commands>
  | (Calls<Questions> & { readonly ticket: number })
);

export interface DdsEndpoint extends EndpointData {
  /** Names the endpoint in its samples, more cheaply than its GUID. */
  readonly handle: number;
  readonly vendor: number;
}

export type Report =
  | SamplePack
  | { readonly kind: "found"; readonly endpoint: DdsEndpoint }
  | { readonly kind: "left"; readonly handle: number }
  | { readonly kind: "own"; readonly id: number; readonly guids: readonly string[] }
  | {
      readonly kind: "answer";
      readonly ticket: number;
      readonly value?: unknown;
      readonly error?: string;
    };

export interface Reports {
  readonly participant: number;
  readonly reports: readonly Report[];
  /** To take off `Shared.unreadBytes`. */
  readonly bytes: number;
}
