import { once } from "node:events";
import type { Config } from "../config/model.js";
import { openTransport } from "../protocols/ros/open-transport.js";
import { serveTrigger } from "../protocols/ros/services.js";
import type { RosTransport } from "../protocols/ros/transport.js";
import { OutageLog } from "../support/outage-log.js";
import { Connection } from "./connection.js";
import type { Readiness } from "./readiness.js";
import type { Runtime } from "./runtime.js";

const RECONNECT = { min_backoff: 500, max_backoff: 10_000 };

/**
 * Keeps a node on the ROS graph whenever that can be reached, and calls `declare` for each connection.
 * `purpose` is what cannot be done meanwhile. Returns its stop.
 */
export function joinGraph(
  ros: Config["ros"],
  runtime: Runtime,
  { name, purpose }: { name: string; purpose: string },
  declare: (transport: RosTransport) => void,
): () => Promise<void> {
  const { clock, log } = runtime;
  const stop = new AbortController();
  let transport: RosTransport | undefined;
  const connection = new Connection("ros", runtime, {
    async connect(): Promise<void> {
      transport = await openTransport(ros.endpoint, {
        node: name,
        domain: ros.domain,
        clock,
        signal: stop.signal,
      });
      declare(transport);
    },
    async work(): Promise<void> {
      connection.worked();
      const { ended } = transport as RosTransport;
      if (!ended.aborted) await once(ended, "abort");
      if (!stop.signal.aborted) throw ended.reason;
    },
    disconnect: () => transport?.close(),
    backoff: RECONNECT,
    outage: new OutageLog(log, clock, purpose),
    deadline: stop.signal,
  });
  return async () => {
    connection.send("stop");
    stop.abort();
    await connection.ended;
    await transport?.close();
  };
}

/** Answers the readiness service on the ROS graph. Returns its stop. */
export function serveReadyOnRos(
  { ros, ready }: Config,
  runtime: Runtime,
  readiness: () => Readiness,
): () => Promise<void> {
  const service = `/${ready.service.replace(/^\//, "")}`;
  const presence = { name: "/dc_bridge", purpose: `serve ${service} on the ROS graph` };
  return joinGraph(ros, runtime, presence, (transport) => {
    serveTrigger(transport, service, () => {
      const { ready: success, cause = "ready" } = readiness();
      return { success, message: cause };
    });
  });
}
