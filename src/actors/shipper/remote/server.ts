/** A Shipper as a process of its own, and its end of the link to the Bridge. */
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { refuseFixedChanges } from "../../../config/changes.js";
import type { Config } from "../../../config/model.js";
import { listenIn } from "../../../protocols/local/folder-socket.js";
import { RpcChannel } from "../../../protocols/local/rpc.js";
import type { PartChange } from "../../../record/lifecycle.js";
import { withTimeout } from "../../../support/deadline.js";
import { ConfigError } from "../../../support/errors.js";
import { Mutex } from "../../../support/mutex.js";
import { type AnsweredBy, answerLink, answerWith, askOver, override } from "../../requests.js";
import type { Runtime } from "../../runtime.js";
import { stopWithin } from "../../stop-deadline.js";
import { ShipperActor } from "../actor.js";
import { type HostedShipper, hostShipper } from "../host.js";
import type { ShipperDeps, ShipperPort } from "../port.js";
import type { Shipper } from "../shipper.js";
import {
  type Append,
  type Hello,
  LINK_SOCKET,
  LINK_VERSION,
  type Reconfigure,
  unpackAppend,
} from "./protocol.js";

/** A Bridge that is frozen must not freeze `status` or `ready`. */
const BRIDGE_TIMEOUT_MS = 2000;

interface Stream {
  readonly sequence: number;
  readonly stored: Promise<boolean>;
}

export interface StandaloneOptions {
  /** A child has it. It is part of its Bridge, so it is not ready without that Bridge. */
  readonly parentEpoch?: string;
  /** Gives the configuration for a reload: what a parent has sent, or the Shipper's own file. */
  load(given: Reconfigure["given"]): Promise<Config>;
}

interface Standalone {
  /** Reloads the Bridge too, if one is attached, since the two must agree. */
  reload(): Promise<PartChange[]>;
  stop(): Promise<void>;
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

/** A child serves only its parent. Otherwise two engines could share one folder unnoticed. */
function checkParent({ epoch, isParent }: Hello, parentEpoch: string | undefined): void {
  if (parentEpoch === undefined ? !isParent : epoch === parentEpoch) return;
  throw new Error(`the data folder is in use by another dc-engine (pid ${process.pid})`);
}

/** Serves the one Bridge of a Shipper that is a process of its own. */
class ShipperServer {
  link: RpcChannel | undefined;
  readonly #shipper: Shipper;
  readonly #ask: ShipperPort["ask"];
  #config: Config;
  /** The configuration from before the last reload, for when the Bridge undoes that. */
  #previous: Config;
  readonly #options: StandaloneOptions;
  readonly #mutex = new Mutex();
  /** The last batch of each of the Bridge's streams. */
  readonly #streams = new Map<string, Stream>();
  #epoch = "";
  #detached = new AbortController();

  constructor({ shipper, ask }: HostedShipper, config: Config, options: StandaloneOptions) {
    this.#options = options;
    this.#shipper = shipper;
    this.#ask = ask;
    this.#config = config;
    this.#previous = config;
  }

  /** Answers the requests of one connection. `refusal` says why the Shipper takes no Records. */
  serve(socket: Socket, refusal: () => string | undefined): void {
    const answerNow = <Result>(work: () => Result | Promise<Result>): Promise<Result> =>
      this.#inOrder(link, async () => ({ answer: work() }));
    const shipper: ShipperPort["ask"] = (name, args) =>
      answerNow(() => this.#ask(name, args, this.#detached.signal));
    const answerers = {
      shipper,
      link: answerWith<AnsweredBy<"link">>({
        beat: refusal,
        hello: (hello) => this.#mutex.runExclusive(() => this.#attach(link, hello)),
        append: (append) => this.#inOrder(link, () => this.#append(link, append)),
        reconfigure: (request) => answerNow(() => this.#reconfigure(request)),
        flush: () => answerNow(() => this.#shipper.committer.flush()),
        leave: () =>
          answerNow(() => {
            this.#shipper.committer.release(`${this.#epoch}/`);
            this.#shipper.committer.flush();
          }),
      }),
    };
    const link: RpcChannel = new RpcChannel(socket, (message) => answerLink(answerers, message));
  }

  get config(): Config {
    return this.#config;
  }

  /** For a Shipper without a Bridge. */
  async reloadAlone(): Promise<PartChange[]> {
    const apply = async (isUndo: boolean): Promise<PartChange[]> => {
      await this.#reconfigure({
        version: LINK_VERSION,
        epoch: "",
        destinations: [],
        lanes: [],
        isUndo,
      });
      return this.#shipper.completeReload();
    };
    return apply(false).catch(async (error) => {
      await apply(true);
      throw error;
    });
  }

  async #reconfigure(request: Reconfigure): Promise<Record<string, string>> {
    if (!request.isUndo) this.#previous = this.#config;
    const config =
      request.isUndo && !request.given ? this.#previous : await this.#options.load(request.given);
    refuseFixedChanges(this.#config, config);
    checkHello(request, config);
    this.#config = config;
    return this.#shipper.reconfigure(config);
  }

  /** Requests start in order. The next one does not wait for `answer`, which may need the disk. */
  async #inOrder<Result>(
    link: RpcChannel,
    start: () => Promise<{ answer: Result | Promise<Result> }>,
  ): Promise<Result> {
    const { answer } = await this.#mutex.runExclusive(async () => {
      if (link !== this.link) throw new Error("this Bridge is not attached");
      return start();
    });
    return answer;
  }

  async #attach(link: RpcChannel, hello: Hello): Promise<Record<string, string>> {
    checkParent(hello, this.#options.parentEpoch);
    checkHello(hello, this.#config);
    if (hello.epoch !== this.#epoch) {
      if (this.link?.open) throw new Error("another Bridge is attached to that Shipper");
      // The new Bridge starts from the positions on disk, so the old one's batches settle first.
      this.#shipper.committer.release(`${this.#epoch}/`);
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
      this.#shipper.committer.flush();
      // A Bridge that has gone in the middle of a reload must not leave Destinations stopped.
      this.#shipper.completeReload().catch(() => undefined);
    });
    return this.#shipper.destinationKeys();
  }

  async #append(link: RpcChannel, append: Append): Promise<{ answer: Promise<boolean> }> {
    const shipper = this.#shipper;
    const { stream, sequence } = append;
    try {
      // Even a repeat may be the one that brings a schema.
      for (const schema of append.schemas) await shipper.storeSchema(schema);
    } catch (error) {
      // Later batches on this link must not overtake the failed one.
      this.link = undefined;
      void link.close();
      throw error;
    }
    const last = this.#streams.get(stream);
    if (last && sequence <= last.sequence) return { answer: last.stored };
    const hop = { stream, epoch: this.#epoch, sequence };
    if (shipper.hasStored(hop)) return { answer: Promise.resolve(true) };
    const batch = await unpackAppend(append, shipper.channels);
    const stored = shipper.committer.append({ ...batch, stream: `${this.#epoch}/${stream}`, hop });
    this.#streams.set(stream, { sequence, stored });
    return { answer: stored };
  }
}

/** Runs a Shipper for a Bridge in another process. */
export async function startStandalone(
  config: Config,
  runtime: Runtime,
  options: StandaloneOptions,
): Promise<Standalone> {
  const { parentEpoch } = options;
  const reloads = new Mutex();
  const deadline = new AbortController();
  setMaxListeners(0, deadline.signal);
  let listening: ShipperServer | undefined;
  let refusal: string | undefined;
  const askAttached: ShipperDeps["askBridge"] = async (name, args) => {
    if (!listening?.link?.open) throw new Error("no Bridge is attached");
    return askOver(listening.link, name, args);
  };
  const answerInTime = async <Result>(asking: Promise<Result>): Promise<Result> => {
    if (await withTimeout(runtime.clock, BRIDGE_TIMEOUT_MS, () => asking.then(() => true)))
      return asking;
    throw new Error("the Bridge is silent");
  };
  const askBridge = override<AnsweredBy<"bridge">>(askAttached, {
    reload: (args) =>
      reloads.runExclusive(() =>
        parentEpoch === undefined && listening && !listening.link?.open
          ? listening.reloadAlone()
          : askAttached("reload", args),
      ),
    sources: (args) => answerInTime(askAttached("sources", args)),
    ready: (args) =>
      parentEpoch === undefined && listening && !listening.link?.open
        ? { ready: refusal === undefined, cause: refusal }
        : answerInTime(askAttached("ready", args)),
  });
  const actor = new ShipperActor(runtime, (scope) =>
    hostShipper({
      ...scope,
      config,
      deadline: deadline.signal,
      askBridge,
      refusing(cause): void {
        refusal = cause;
      },
      failed: () => undefined,
    }),
  );
  const server = new ShipperServer(await actor.opened(), config, options);
  const listener = await listenIn(config.shipper.data_dir, LINK_SOCKET, (socket) =>
    server.serve(socket, () => refusal),
  ).catch(async (error) => {
    await actor.stop();
    throw error;
  });
  listening = server;
  const stop = async (): Promise<void> => {
    // The Bridge keeps each unacknowledged batch, and sends it to the next Shipper.
    await listener.close();
    await actor.stop();
  };
  return {
    reload: () => askBridge("reload", {}),
    stop: () => stopWithin(runtime, server.config.shutdown_timeout, deadline, stop()),
  };
}
