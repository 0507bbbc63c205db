import { EventEmitter } from "node:events";
import { failure } from "../support/memory-disk.js";

/** One end of a TCP connection, with as much of `net.Socket` as the Forward plugins use. */
class Socket extends EventEmitter {
  remoteAddress = "10.0.0.17";
  writableLength = 0;
  writableEnded = false;
  destroyed = false;
  closed = false;
  /** What it sends from now on is lost, and neither end is told. */
  isMute = false;
  peer;
  keepAliveMs;
  #network;
  #lastArrivalMs = 0;
  #unread = [];
  #isPaused = false;
  #hasEnded = false;

  constructor(network, owner) {
    super();
    this.#network = network;
    this.owner = owner;
    owner.sockets.add(this);
  }

  get writable() {
    return !this.destroyed && !this.writableEnded;
  }

  setNoDelay = () => this;

  setKeepAlive(_, delayMs) {
    this.keepAliveMs = delayMs;
    return this;
  }

  write(bytes) {
    const { timeline } = this.#network;
    for (let at = 0; at < bytes.length && this.writable; ) {
      const end = timeline.random() < 0.3 ? at + 1 + timeline.below(bytes.length) : bytes.length;
      const piece = Buffer.from(bytes.subarray(at, end));
      at = end;
      const { effect, delayMs = 0 } = this.#network.nextMishap() ?? {};
      if (effect === "drop") this.isMute = true;
      if (effect === "cut") {
        this.#send(() => this.peer.reset());
        this.isMute = true;
        this.#soon(() => this.reset());
      }
      this.#send(() => this.peer.receive(piece), effect === "delay" ? delayMs : 0);
    }
  }

  end() {
    if (this.writable) this.#send(() => this.peer.receive(null));
    this.writableEnded = true;
    if (this.#hasEnded) this.destroy();
    return this;
  }

  pause() {
    this.#isPaused = true;
  }

  resume() {
    if (this.#isPaused) this.#soon(() => this.#flow());
    this.#isPaused = false;
  }

  destroy() {
    if (this.destroyed) return this;
    this.destroyed = true;
    this.owner.sockets.delete(this);
    this.#send(() => (this.#unread.length > 0 ? this.peer.reset() : this.peer.receive(null)));
    const { peer } = this;
    // The other end's kernel finds out, though this end's goodbye is lost.
    if (this.isMute && peer?.keepAliveMs) {
      this.#network.timeline.after(peer.keepAliveMs, peer.owner, () => peer.reset("ETIMEDOUT"));
    }
    this.#soon(() => {
      this.closed = true;
      this.emit("close");
    });
    return this;
  }

  reset(code = "ECONNRESET") {
    if (this.destroyed) return;
    this.emit("error", failure(code));
    this.destroy();
  }

  /** Null is the end of the input. */
  receive(piece) {
    this.#unread.push(piece);
    this.#flow();
  }

  #flow() {
    while (this.#unread.length > 0 && !this.#isPaused && !this.destroyed) {
      const piece = this.#unread.shift();
      if (piece) this.emit("data", piece);
      else if (!this.#hasEnded) {
        this.#hasEnded = true;
        this.emit("end");
        if (!this.allowHalfOpen || this.writableEnded) this.destroy();
      }
    }
  }

  #soon(action) {
    this.#network.timeline.after(0, this.owner, action);
  }

  /** In order, so a delay holds up all that follows. */
  #send(arrive, extraMs = 0) {
    if (this.isMute || !this.peer) return;
    const { timeline } = this.#network;
    const delayMs = timeline.random() * 4 + extraMs;
    this.#lastArrivalMs = Math.max(this.#lastArrivalMs + 0.001, timeline.nowMs + delayMs);
    timeline.after(this.#lastArrivalMs - timeline.nowMs, this.peer.owner, arrive);
  }
}

/** A link to one server, which drops, delays, splits and cuts in both directions. */
export class Network {
  /** Each happens to the piece after `skip` more have been sent. */
  mishaps = [];
  /** `{ owner, accept }` while the server listens. */
  listener;

  constructor(timeline) {
    this.timeline = timeline;
  }

  nextMishap() {
    return this.mishaps.length > 0 && this.mishaps[0].skip-- <= 0
      ? this.mishaps.shift()
      : undefined;
  }

  connect(owner) {
    const { timeline, listener } = this;
    const client = new Socket(this, owner);
    if (!listener || listener.owner.isDead) {
      timeline.after(1, owner, () => client.reset("ECONNREFUSED"));
      return client;
    }
    timeline.after(1, listener.owner, () => {
      if (client.destroyed || this.listener !== listener) return;
      const server = Object.assign(new Socket(this, listener.owner), { allowHalfOpen: true });
      [client.peer, server.peer] = [server, client];
      timeline.after(0, owner, () => client.emit("connect"));
      listener.accept(server);
    });
    return client;
  }
}
