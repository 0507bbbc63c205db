/** Calls in both directions over one socket. A frame is a length (u32) and a structured clone. */
import type { Socket } from "node:net";
import { deserialize, serialize } from "node:v8";
import { errorOf, type PortableError, portableError } from "../../support/errors.js";

interface Frame {
  readonly id: number;
  readonly call?: object;
  readonly result?: unknown;
  readonly error?: PortableError;
}

interface Caller {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

export class RpcClosedError extends Error {}

/** Callers bound what they have in flight, so the channel needs no flow control of its own. */
export class RpcChannel {
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #handle: (call: object) => Promise<unknown>;
  readonly #callers = new Map<number, Caller>();
  #chunks: Buffer[] = [];
  #bytes = 0;
  #needed = 4;
  #lastId = 0;

  /** `handle` is called in the order of the calls. */
  constructor(socket: Socket, handle: (call: object) => Promise<unknown>) {
    this.#socket = socket;
    this.#handle = handle;
    socket.on("data", (chunk) => {
      try {
        this.#read(chunk);
      } catch {
        socket.destroy();
      }
    });
    this.closed = new Promise((resolve) => socket.on("close", resolve)).then(() => {
      for (const { reject } of this.#callers.values())
        reject(new RpcClosedError("the link closed"));
    });
  }

  get open(): boolean {
    return !this.#socket.destroyed;
  }

  call(call: object): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (!this.open) throw new RpcClosedError("the link closed");
      this.#send({ id: ++this.#lastId, call });
      this.#callers.set(this.#lastId, { resolve, reject });
    });
  }

  close(): Promise<void> {
    this.#socket.destroy();
    return this.closed;
  }

  #send(frame: Frame): void {
    const body = serialize(frame);
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(body.length);
    this.#socket.cork();
    this.#socket.write(length);
    this.#socket.write(body);
    process.nextTick(() => this.#socket.uncork());
  }

  #read(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes < this.#needed) return;
    let rest = Buffer.concat(this.#chunks);
    for (;;) {
      this.#needed = 4 + (rest.length < 4 ? 0 : rest.readUInt32LE());
      if (rest.length < this.#needed) break;
      this.#receive(deserialize(rest.subarray(4, this.#needed)));
      rest = rest.subarray(this.#needed);
    }
    this.#chunks = [rest];
    this.#bytes = rest.length;
  }

  #receive({ id, call, result, error }: Frame): void {
    if (call !== undefined) {
      this.#handle(call)
        .then((result) => this.#send({ id, result }))
        .catch((error) => this.#send({ id, error: portableError(error) }));
      return;
    }
    const caller = this.#callers.get(id);
    this.#callers.delete(id);
    if (error) caller?.reject(errorOf(error));
    else caller?.resolve(result);
  }
}
