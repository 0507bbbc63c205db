/** Unix sockets in a data folder. Unless a mode says more, only the folder's owner can connect. */
import { once } from "node:events";
import { chmod, open, rm } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";

const CONNECTIONS_MAX = 64;

/** A socket's address holds about 100 bytes, so a longer path goes through the open folder. */
async function addressIn(
  dir: string,
  name: string,
): Promise<{ path: string; release(): Promise<void> }> {
  const path = join(dir, name);
  if (Buffer.byteLength(path) < 100) return { path, release: async () => undefined };
  const folder = await open(dir, "r");
  return { path: `/proc/self/fd/${folder.fd}/${name}`, release: () => folder.close() };
}

export interface FolderListener {
  readonly sockets: ReadonlySet<Socket>;
  /** Takes no more connections, and ends those that are left once `finishing` has settled. */
  close(finishing?: Promise<unknown>): Promise<void>;
}

/** Only the folder's writer may call it, since it replaces what a killed process has left. */
export async function listenIn(
  dir: string,
  name: string,
  serve: (socket: Socket) => void,
  mode = 0o600,
): Promise<FolderListener> {
  const { path, release } = await addressIn(dir, name);
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on("error", () => socket.destroy()).on("close", () => sockets.delete(socket));
    serve(socket);
  });
  server.maxConnections = CONNECTIONS_MAX;
  const close = async (finishing?: Promise<unknown>): Promise<void> => {
    const closed = new Promise((resolve) => server.close(resolve));
    await finishing;
    for (const socket of sockets) socket.destroy();
    await closed.finally(release);
  };
  try {
    await rm(path, { force: true });
    await once(server.listen(path), "listening");
    await chmod(path, mode);
    return { sockets, close };
  } catch (error) {
    await close();
    throw error;
  }
}

export async function connectIn(dir: string, name: string): Promise<Socket> {
  const { path, release } = await addressIn(dir, name);
  try {
    const socket = connect(path);
    await once(socket, "connect");
    return socket.on("error", () => socket.destroy());
  } finally {
    await release();
  }
}
