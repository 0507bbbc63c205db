/**
 * The control socket of a data folder. A line of JSON each: the engine greets with
 * `{"version":1}`, the client asks once, and the engine answers `{"result"}` or `{"error"}`.
 */
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { addAbortSignal } from "node:stream";
import { codeOf, errorOf, portableError } from "../../support/errors.js";
import { connectIn, listenIn } from "./folder-socket.js";

const VERSION = 1;
const SOCKET_NAME = "control.sock";
/** For the group of a shared folder. It takes only the requests that change nothing. */
const GROUP_SOCKET_NAME = "status.sock";
const REQUEST_BYTES_MAX: number = 4 * 1024 * 1024;

/** An engine that is silent for this long is frozen, and a client that is has gone. */
const SILENCE_MS = 5000;

type Handler = (request: unknown) => Promise<unknown>;

/** Gives the next line, or undefined when the socket has ended. */
function lineReader(socket: Socket): () => Promise<string | undefined> {
  const lines = createInterface({ input: socket });
  const iterator = lines[Symbol.asyncIterator]();
  socket.on("close", () => lines.close());
  return async () => (await iterator.next().catch(() => undefined))?.value;
}

async function answer(socket: Socket, handle: Handler): Promise<void> {
  socket.setTimeout(SILENCE_MS, () => socket.destroy());
  socket.on("data", () => socket.bytesRead > REQUEST_BYTES_MAX && socket.destroy());
  socket.write(`${JSON.stringify({ version: VERSION })}\n`);
  try {
    const request = JSON.parse((await lineReader(socket)()) ?? "");
    socket.setTimeout(0);
    socket.end(`${JSON.stringify({ result: await handle(request) })}\n`);
  } catch (error) {
    socket.end(`${JSON.stringify({ error: portableError(error) })}\n`);
  }
}

/** Only the folder's writer may call it. Resolves to the way to stop serving. */
export async function serveControl(
  dir: string,
  handle: Handler,
  forGroup = false,
): Promise<() => Promise<void>> {
  const answers = new Set<Promise<void>>();
  const serve = (socket: Socket): void => {
    const answered = answer(socket, handle).finally(() => answers.delete(answered));
    answers.add(answered);
  };
  const listener = await (forGroup
    ? listenIn(dir, GROUP_SOCKET_NAME, serve, 0o660)
    : listenIn(dir, SOCKET_NAME, serve));
  return () => {
    // Those with a timeout have not asked yet.
    for (const socket of listener.sockets) if (socket.timeout) socket.destroy();
    return listener.close(Promise.all(answers));
  };
}

/** Undefined when no engine answers for the folder, or when the signal aborts. */
export async function askControl(
  dir: string,
  request: object,
  signal?: AbortSignal,
): Promise<{ result: unknown } | undefined> {
  const socket = await connectIn(dir, SOCKET_NAME)
    .catch((error) => (codeOf(error) === "EACCES" ? connectIn(dir, GROUP_SOCKET_NAME) : undefined))
    .catch(() => undefined);
  if (!socket) return undefined;
  socket.setTimeout(SILENCE_MS, () => socket.destroy());
  if (signal) addAbortSignal(signal, socket);
  try {
    const nextLine = lineReader(socket);
    const greeting = await nextLine();
    if (greeting === undefined) return undefined;
    if (JSON.parse(greeting).version !== VERSION) {
      throw new Error(`the engine that holds ${dir} is of another version; use its own CLI`);
    }
    socket.setTimeout(0).write(`${JSON.stringify(request)}\n`);
    const line = await nextLine();
    if (line === undefined) return undefined;
    const { result, error } = JSON.parse(line);
    if (error) throw errorOf(error);
    return { result };
  } finally {
    socket.destroy();
  }
}
