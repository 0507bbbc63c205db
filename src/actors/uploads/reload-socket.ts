/** How `dc-engine reload` reaches an Uploader that the engine does not run. */
import { connectIn, type FolderListener, listenIn } from "../../protocols/local/folder-socket.js";
import { RpcChannel } from "../../protocols/local/rpc.js";
import type { PartChange } from "../../record/lifecycle.js";

const RELOAD_SOCKET = "uploader-reload.sock";

export function serveUploaderReload(
  dir: string,
  reload: () => Promise<PartChange[]>,
): Promise<FolderListener> {
  return listenIn(dir, RELOAD_SOCKET, (socket) => new RpcChannel(socket, reload));
}

/** Undefined when no such Uploader runs. */
export async function reloadUploader(dir: string): Promise<PartChange[] | undefined> {
  const socket = await connectIn(dir, RELOAD_SOCKET).catch(() => undefined);
  if (!socket) return undefined;
  const channel = new RpcChannel(socket, async () => undefined);
  return (await channel.call({}).finally(() => channel.close())) as PartChange[];
}
