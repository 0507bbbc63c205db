/** A Forward client that is only fast: its frames are made beforehand. */
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { packValue } from "../src/formats/msgpack/index.js";
import { writeEntry } from "../src/protocols/forward/entries.js";
import { writeFrame } from "../src/protocols/forward/frame.js";
import { ClientHandshake, type Credentials } from "../src/protocols/forward/handshake.js";
import { odometryReading } from "./readings.js";

/** Every chunk id has this length, so every acknowledgement has one size. */
const CHUNK_LENGTH = 24;
const ACK_BYTES: number = packValue({ ack: "x".repeat(CHUNK_LENGTH) }).length;

export interface Sending {
  readonly senders: number;
  /** Unacknowledged frames of each sender. */
  readonly window: number;
  /** With it, each sender shakes hands under a name of its own, which becomes its origin. */
  readonly key?: string;
}

export function timeOf(seq: number): bigint {
  return 1_700_000_000_000_000_000n + BigInt(seq) * 1_000_003n;
}

/** Odometry whose `seq` counts from 0. */
export function framesOf(
  records: number,
  perFrame: number,
  tagOf: (frame: number) => string = () => "robot.odom",
): Buffer[] {
  return Array.from({ length: records / perFrame }, (_, frame) => {
    const entries = Array.from({ length: perFrame }, (_, index) => {
      const seq = frame * perFrame + index;
      return writeEntry(timeOf(seq), packValue(odometryReading(seq)));
    });
    return writeFrame({ tag: tagOf(frame), entries }, `${frame}`.padStart(CHUNK_LENGTH, "0"));
  });
}

/** Waits for the server to listen. */
export async function dial(port: number): Promise<Socket> {
  for (let attempt = 1; ; attempt++) {
    const socket = connect({ host: "127.0.0.1", port, noDelay: true });
    try {
      await once(socket, "connect");
      return socket;
    } catch (error) {
      if (attempt === 600) throw error;
      await delay(50);
    }
  }
}

async function shakeHands(socket: Socket, credentials: Credentials): Promise<void> {
  const handshake = new ClientHandshake(credentials);
  socket.write(handshake.ping((await once(socket, "data"))[0]));
  handshake.verify((await once(socket, "data"))[0]);
}

async function sendOn(socket: Socket, frames: readonly Buffer[], window: number): Promise<void> {
  let [sent, answered] = [0, 0];
  const fill = (): void => {
    const end = Math.min(Math.floor(answered / ACK_BYTES) + window, frames.length);
    if (end > sent) socket.write(Buffer.concat(frames.slice(sent, end)));
    sent = end;
  };
  fill();
  for await (const answers of socket) {
    answered += answers.length;
    if (answered === frames.length * ACK_BYTES) return;
    fill();
  }
  throw new Error("the server closed the connection");
}

/** Deals the frames out to the senders, and resolves when all are acknowledged. */
export async function send(port: number, frames: readonly Buffer[], how: Sending): Promise<void> {
  const { senders, window, key } = how;
  const sockets: Socket[] = [];
  while (sockets.length < senders) {
    const socket = await dial(port);
    if (key) await shakeHands(socket, { key, hostname: `robot-${sockets.length}` });
    sockets.push(socket);
  }
  const shareOf = (sender: number): Buffer[] => frames.filter((_, at) => at % senders === sender);
  await Promise.all(sockets.map((socket, sender) => sendOn(socket, shareOf(sender), window)));
}
