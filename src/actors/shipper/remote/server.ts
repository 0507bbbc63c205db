import type { Config } from "../../../config/model.js";
import type { RpcChannel } from "../../../protocols/local/rpc.js";
import { ConfigError } from "../../../support/errors.js";
import { Mutex } from "../../../support/mutex.js";
import type { BridgeRequest } from "../port.js";
import type { Shipper } from "../shipper.js";
import {
  type Append,
  type Hello,
  LINK_VERSION,
  type ShipperCall,
  unpackAppend,
} from "./protocol.js";

export type BridgeLink = RpcChannel<BridgeRequest, ShipperCall>;

interface Stream {
  readonly sequence: number;
  readonly stored: Promise<boolean>;
}

function checkHello({ version, destinations, lanes }: Hello, config: Config): void {
  if (version !== LINK_VERSION) throw new ConfigError("the Shipper is of another version");
  const missing = [
    ...destinations.filter((id) => !config.destinations.some((entry) => entry.id === id)),
    ...lanes.filter((id) => !config.shipper.lanes.some((lane) => lane.id === id)),
  ];
  if (missing.length === 0) return;
  const remedy = "start both from the same configuration";
  throw new ConfigError(`the Shipper has no Destination or lane "${missing[0]}"; ${remedy}`);
}

/** A child and its parent keep to each other, or two engines would share one folder unawares. */
function checkParent({ epoch, isParent }: Hello, parentEpoch: string | undefined): void {
  if (parentEpoch === undefined ? !isParent : epoch === parentEpoch) return;
  throw new Error(`the data folder is in use by another dc-engine (pid ${process.pid})`);
}

/** Serves the one Bridge of a Shipper that is a process of its own. */
export class ShipperServer {
  link: BridgeLink | undefined;
  readonly #shipper: Shipper;
  readonly #config: Config;
  readonly #parentEpoch: string | undefined;
  readonly #mutex = new Mutex();
  /** The last batch of each of the Bridge's streams. */
  readonly #streams = new Map<string, Stream>();
  #epoch = "";
  #detached = new AbortController();

  constructor(shipper: Shipper, config: Config, parentEpoch: string | undefined) {
    this.#parentEpoch = parentEpoch;
    this.#shipper = shipper;
    this.#config = config;
  }

  /** Calls take effect in order. None holds up the next while it waits for the disk. */
  async handle(link: BridgeLink, call: ShipperCall): Promise<unknown> {
    const { answer } = await this.#mutex.runExclusive(async () => {
      if (call.method === "hello") return { answer: await this.#welcome(link, call) };
      if (link !== this.link) throw new Error("this Bridge is not attached");
      if (call.method === "append") return this.#append(link, call);
      return { answer: this.#answer(call) };
    });
    return answer;
  }

  #answer(call: Exclude<ShipperCall, Hello | Append>): unknown {
    const shipper = this.#shipper;
    if (call.method === "positionsOf") return shipper.positionsOf(call.source);
    if (call.method === "storeSchema") return shipper.storeSchema(call.schema);
    if (call.method === "nameSources") return shipper.nameSources(call.ids);
    if (call.method === "holdLog") return shipper.holdLog(call.source, call.mark);
    if (call.method === "status") return shipper.status();
    if (call.method === "delivered") return this.#delivered();
    if (call.method === "confirmed") return shipper.confirmed(call.keys, this.#detached.signal);
    if (call.method === "leave") shipper.release(`${this.#epoch}/`);
    return shipper.flush();
  }

  async #delivered(): Promise<void> {
    await this.#shipper.delivered(this.#detached.signal);
  }

  async #welcome(link: BridgeLink, hello: Hello): Promise<Record<string, string>> {
    checkParent(hello, this.#parentEpoch);
    checkHello(hello, this.#config);
    if (hello.epoch !== this.#epoch) {
      if (this.link?.open) throw new Error("another Bridge is attached to that Shipper");
      // The new Bridge starts from the positions on disk, so the old one's batches settle first.
      this.#shipper.release(`${this.#epoch}/`);
      await Promise.all([...this.#streams.values()].map(({ stored }) => stored));
      this.#streams.clear();
      this.#epoch = hello.epoch;
    }
    void this.link?.close();
    this.link = link;
    const detached = new AbortController();
    this.#detached = detached;
    void link.closed.then(() => {
      detached.abort();
      this.#shipper.flush();
    });
    return this.#shipper.destinationKeys();
  }

  async #append(link: BridgeLink, append: Append): Promise<{ answer: Promise<boolean> }> {
    const shipper = this.#shipper;
    const { stream, sequence } = append;
    try {
      // Even a repeat may be the one that brings a schema.
      for (const schema of append.schemas) await shipper.storeSchema(schema);
    } catch (error) {
      // What follows it on this link must not overtake it.
      this.link = undefined;
      void link.close();
      throw error;
    }
    const last = this.#streams.get(stream);
    if (last && sequence <= last.sequence) return { answer: last.stored };
    const hop = { stream, epoch: this.#epoch, sequence };
    if (shipper.hasStored(hop)) return { answer: Promise.resolve(true) };
    const batch = await unpackAppend(append, shipper.channels);
    const stored = shipper.append({ ...batch, stream: `${this.#epoch}/${stream}`, hop });
    this.#streams.set(stream, { sequence, stored });
    return { answer: stored };
  }
}
