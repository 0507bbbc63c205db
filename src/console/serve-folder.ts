/** The console of a data folder: its engine's while one runs, and otherwise what is on disk. */
import { request as passOn, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import type { Readiness } from "../actors/readiness.js";
import { askEngine } from "../actors/requests.js";
import type { Runtime } from "../actors/runtime.js";
import { folderStatus } from "../actors/shipper/commands.js";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import { connectIn } from "../protocols/local/folder-socket.js";
import type { Status } from "../record/ledger.js";
import type { FleetStore } from "../storage/alerts/types.js";
import { maskOf } from "../support/redact.js";
import { type Handler, type Listening, listen, pathOf } from "./http/listener.js";
import { HttpError } from "./http/reply.js";
import { Sections } from "./sections.js";
import { CONSOLE_SOCKET } from "./serve.js";

const LOOK_EVERY_MS = 2000;

interface Folder {
  readonly dataDir: string;
  readonly storePath: string;
  /** It gives what the folder does not keep: kinds, inputs and colours. */
  readonly config: Config | undefined;
  readonly runtime: Runtime;
  openStore(): Promise<FleetStore>;
}

async function reachEngine(dir: string): Promise<Socket | undefined> {
  const connect = (): Promise<Socket | undefined> =>
    connectIn(dir, CONSOLE_SOCKET).catch(() => undefined);
  return (
    (await connect()) ?? ((await askEngine(dir, "console", {}).catch(() => undefined)) && connect())
  );
}

/** A console with a token has checked the request. One without leaves that to the engine's token. */
function relay(socket: Socket, { token }: ConsoleSettings): Handler {
  return (request, response) =>
    new Promise((resolve, reject) => {
      const { method, url: path } = request;
      const headers =
        token === undefined ? { authorization: request.headers.authorization || "none" } : {};
      const passed = passOn({ method, path, headers, createConnection: () => socket }, (reply) => {
        const { connection: _, "keep-alive": __, ...kept } = reply.headers;
        pipeline(reply, response.writeHead(reply.statusCode ?? 502, kept)).then(resolve, reject);
      });
      passed.on("error", () => reject(new HttpError(503, "the engine has gone")));
      response.on("close", () => socket.destroy());
      request.pipe(passed);
    });
}

/** A client comes back by itself, and then gets the live views. */
function endWhenEngineStarts(dir: string, response: ServerResponse): void {
  const looking = setInterval(async () => {
    if ((await reachEngine(dir))?.destroy()) response.destroy();
  }, LOOK_EVERY_MS);
  response.on("close", () => clearInterval(looking));
}

export async function serveFolder(settings: ConsoleSettings, folder: Folder): Promise<Listening> {
  const { dataDir, config, runtime, storePath } = folder;
  const status = (): Promise<Status> => folderStatus(dataDir, runtime);
  const readiness = async (): Promise<Readiness> =>
    (await askEngine(dataDir, "ready", {}).catch(() => undefined))?.result ?? {
      ready: false,
      cause: "no engine is running",
    };
  const mask = maskOf([settings, config?.raw.input]);
  const deps = { dataDir, config, isLive: false, runtime, status, storePath, mask };
  const viewParts = async (): Promise<typeof deps & { store: FleetStore }> => ({
    ...deps,
    store: await folder.openStore(),
  });
  let onDisk: Sections | undefined;
  const handle: Handler = async (request, response) => {
    const socket = await reachEngine(dataDir);
    if (socket) {
      // What was read of the folder is out of date by the time that this engine stops.
      void onDisk?.close();
      onDisk = undefined;
      return relay(socket, settings)(request, response);
    }
    if (pathOf(request) === "/api/events") endWhenEngineStarts(dataDir, response);
    onDisk ??= new Sections({ ...deps, readiness, viewParts });
    return onDisk.handle(request, response);
  };
  const { url, close } = await listen(settings, { readiness, handle });
  return { url, close: () => close().then(() => onDisk?.close()) };
}
