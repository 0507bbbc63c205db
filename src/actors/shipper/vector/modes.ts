import { isSameSetting } from "../../../config/changes.js";
import { forwardServerOf } from "../../../config/shipper.js";
import { type Rendering, renderVector } from "../../../config/vector/render.js";
import { addressText } from "../../../plugins/api/endpoint.js";
import { Deadline } from "../../../support/deadline.js";
import { ConfigError } from "../../../support/errors.js";
import { SupervisedProcess } from "../../processes/supervised.js";
import type { ShipperDeps, ShipperPort } from "../port.js";
import { PortWatch, refusalAt } from "./port-watch.js";
import { binaryOf, configPathOf, validateWithVector, writeConfigFile } from "./program.js";
import { hostRelay } from "./relay.js";

async function launch(
  { config, runtime, deadline, abandoned }: ShipperDeps,
  rendering: Rendering,
  watch: PortWatch,
): Promise<SupervisedProcess> {
  await validateWithVector(config, rendering, abandoned);
  const address = forwardServerOf(config.shipper);
  // Whatever has the port would pass for our Vector, and be given the Records.
  if ((await refusalAt(address, runtime.clock, deadline)) === undefined) {
    const remedy = "stop that program, choose another address, or set managed: false to use it";
    throw new Error(`Vector cannot listen on ${addressText(address)}, which is in use: ${remedy}`);
  }
  return new SupervisedProcess(
    {
      name: "Vector",
      command: binaryOf(config),
      args: ["--config", configPathOf(config)],
      silenceMs: config.shipper.heartbeat_timeout,
      probe: (_, answered) => watch.isAccepting && queueMicrotask(answered),
      exited(cause): boolean {
        watch.ended(cause);
        return false;
      },
    },
    runtime,
  );
}

/** For `mode: vector`, and for `mode: external` with an address, which needs no rendering. */
export async function openForwardShipper(deps: ShipperDeps): Promise<ShipperPort> {
  const { config } = deps;
  const rendering = config.shipper.mode === "vector" ? await renderVector(config) : undefined;
  const isNeeded = rendering?.isNeeded ?? true;
  const isManaged = isNeeded && rendering !== undefined && config.shipper.vector.managed;
  const watch = new PortWatch(deps);
  // First, since it locks the data folder. A Vector of our own is not in an outage while it starts.
  const relay = await hostRelay(
    isNeeded ? { ...deps, refusing: (cause) => watch.refusing("log", cause) } : deps,
    rendering,
    isManaged ? watch.seen : Promise.resolve(),
  );
  let vector: SupervisedProcess | undefined;
  const stop = async (): Promise<void> => {
    watch.stop();
    await relay.stop().finally(() => vector?.stop(deps.deadline));
  };
  try {
    if (rendering) await writeConfigFile(config, rendering);
    if (isManaged) vector = await launch(deps, rendering, watch);
  } catch (error) {
    await stop();
    throw error;
  }
  for (const warning of rendering?.warnings ?? []) deps.runtime.log.warn({}, warning);
  if (!isNeeded) deps.runtime.log.info({}, "no Destination needs Vector, so nothing is sent to it");
  else void watch.run(rendering ? "Vector" : "the Shipper");
  let running: unknown = rendering && [rendering.toml, config.shipper.vector];
  const reconfigure: ShipperPort["reconfigure"] = async (next) => {
    const rendered = rendering && (await renderVector(next));
    const wanted = rendered && [rendered.toml, next.shipper.vector];
    if (!rendered || isSameSetting(running, wanted)) return relay.reconfigure(next, rendered);
    if (
      rendered.isNeeded !== isNeeded ||
      (isNeeded && !(isManaged && next.shipper.vector.managed))
    ) {
      const cause =
        "Vector's configuration changes, and only a Vector that the engine runs can follow";
      throw new ConfigError(`${cause}; restart the engine`);
    }
    // Vector acknowledges and drops a topic that it has no route for, so it is down while routes change.
    running = undefined;
    const limit = new Deadline(deps.runtime.clock, next.shutdown_timeout, deps.deadline);
    await vector?.stop(limit.signal);
    limit.clear();
    vector = undefined;
    const routing = await relay.reconfigure(next, rendered);
    await writeConfigFile(next, rendered);
    if (isManaged) vector = await launch({ ...deps, config: next }, rendered, watch);
    running = wanted;
    return routing;
  };
  return { ...relay, reconfigure, stop };
}
