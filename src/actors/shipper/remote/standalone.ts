import type { Config } from "../../../config/model.js";
import { listenIn } from "../../../protocols/local/folder-socket.js";
import { RpcChannel } from "../../../protocols/local/rpc.js";
import { within } from "../../../support/deadline.js";
import type { Runtime } from "../../runtime.js";
import { StopDeadline } from "../../stop-deadline.js";
import { ShipperActor } from "../actor.js";
import { hostShipper } from "../host.js";
import type { BridgeRequest, Readiness, ShipperDeps } from "../port.js";
import { LINK_SOCKET } from "./protocol.js";
import { type BridgeLink, ShipperServer } from "./server.js";

/** A Bridge that is frozen must not freeze `status` or `ready`. */
const GLANCE_MS = 2000;

async function askOver(link: BridgeLink, request: BridgeRequest): Promise<unknown> {
  const asking = link.call(request);
  if (request.ask !== "ready" && request.ask !== "sources") return asking;
  const silent = within(AbortSignal.timeout(GLANCE_MS), asking);
  return Promise.race([
    asking,
    silent.then(() => Promise.reject(new Error("the Bridge is silent"))),
  ]);
}

/**
 * Runs a Shipper for a Bridge in another process, and resolves to the way to stop it. A child,
 * which has a `parentEpoch`, is part of its Bridge, so it is not ready without it.
 */
export async function startStandalone(
  config: Config,
  runtime: Runtime,
  parentEpoch?: string,
): Promise<() => Promise<void>> {
  const isChild = parentEpoch !== undefined;
  const deadline = new StopDeadline(runtime, config.shutdown_timeout);
  let service: ShipperServer | undefined;
  let refusal: string | undefined;
  const deps: Omit<ShipperDeps, "runtime"> = {
    config,
    deadline: deadline.signal,
    async askBridge(request): Promise<unknown> {
      if (service?.link?.open) return askOver(service.link, request);
      if (request.ask !== "ready" || isChild || !service) throw new Error("no Bridge is attached");
      return { ready: refusal === undefined, cause: refusal } satisfies Readiness;
    },
    refusing(cause): void {
      refusal = cause;
    },
    failed: () => undefined,
  };
  const actor = new ShipperActor(runtime, (own) => hostShipper({ ...deps, runtime: own }));
  const host = await actor.opened();
  const bridge = new ShipperServer(host.shipper, config, parentEpoch);
  const listener = await listenIn(config.shipper.data_dir, LINK_SOCKET, (socket) => {
    const link: BridgeLink = new RpcChannel(socket, async (call) =>
      call.method === "beat" ? refusal : bridge.handle(link, call),
    );
  }).catch(async (error) => {
    await actor.stop();
    throw error;
  });
  service = bridge;
  return async () => {
    deadline.begin();
    // The Bridge keeps what it has no answer for, and sends it to the next Shipper.
    await listener.close();
    await actor.stop().finally(() => deadline.end());
  };
}
