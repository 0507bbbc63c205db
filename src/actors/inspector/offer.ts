import { readdir, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { connectIn, listenIn } from "../../protocols/local/folder-socket.js";
import { RpcChannel } from "../../protocols/local/rpc.js";
import { codeOf, messageOf } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";

const SOCKET_NAME = /^inspect-([a-z]+)-\d+\.sock$/;

interface Offer {
  /** The process's role, in small letters. */
  readonly process: string;
  readonly dataDir: string;
  /** The process's configuration, or a part. The secrets in it are hidden wherever they show. */
  readonly settings: unknown;
}

export async function offeredSockets(dataDir: string): Promise<string[]> {
  return (await readdir(dataDir)).filter((name) => SOCKET_NAME.test(name));
}

export function roleOfSocket(name: string): string {
  return SOCKET_NAME.exec(name)?.[1] ?? name;
}

/** Each process has a socket of its own, so those of killed ones would pile up. */
async function removeAbandoned(dataDir: string): Promise<void> {
  for (const name of await offeredSockets(dataDir)) {
    try {
      (await connectIn(dataDir, name)).destroy();
    } catch (error) {
      if (codeOf(error) === "ECONNREFUSED") await rm(join(dataDir, name), { force: true });
    }
  }
}

/** Every call is answered with what is new. The first starts the recording. */
function serve(socket: Socket, offer: Offer, runtime: Runtime): void {
  const begin = async (): Promise<() => unknown> => {
    const { InspectorLog } = await import("./inspector-log.js");
    const { recordActors } = await import("./recorder.js");
    const { maskOf } = await import("../../support/redact.js");
    const inspectorLog = new InspectorLog();
    const mask = maskOf(offer.settings);
    void link.closed.then(recordActors({ process: offer.process, inspectorLog, mask, runtime }));
    return inspectorLog.follow();
  };
  let following: Promise<() => unknown> | undefined;
  const link = new RpcChannel(socket, async () => {
    following ??= begin();
    return (await following)();
  });
}

/**
 * Lets the console see this process's statecharts, through a socket in the data folder. Nothing is
 * observed until it asks. Resolves to the way to stop, and never fails: the work goes on unseen.
 */
export async function offerActors(offer: Offer, runtime: Runtime): Promise<() => Promise<void>> {
  try {
    await removeAbandoned(offer.dataDir);
    const name = `inspect-${offer.process}-${process.pid}.sock`;
    const listener = await listenIn(offer.dataDir, name, (socket) => serve(socket, offer, runtime));
    return () => listener.close();
  } catch (error) {
    runtime.log.warn({}, `the inspector will not see the ${offer.process}: ${messageOf(error)}`);
    return async () => undefined;
  }
}
