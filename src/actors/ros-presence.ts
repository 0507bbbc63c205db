import { once } from "node:events";
import type { Config } from "../config/model.js";
import { RosNode } from "../protocols/ros/node.js";
import { serveTrigger } from "../protocols/ros/trigger.js";
import { openSession } from "../protocols/zenoh/open-session.js";
import type { ZenohSession } from "../protocols/zenoh/session.js";
import { OutageLog } from "../support/outage-log.js";
import { Connection } from "./connection.js";
import type { Readiness } from "./readiness.js";
import type { Runtime } from "./runtime.js";

const RECONNECT = { min_backoff: 500, max_backoff: 10_000 };

/**
 * Keeps a node on the ROS graph whenever there is a router, and calls `declare` for each session.
 * `purpose` is what cannot be done meanwhile. Returns its stop.
 */
export function joinGraph(
  ros: Config["ros"],
  runtime: Runtime,
  { name, purpose }: { name: string; purpose: string },
  declare: (node: RosNode) => void,
): () => Promise<void> {
  const { clock, log } = runtime;
  const stop = new AbortController();
  let session: ZenohSession | undefined;
  const connection = new Connection("ros", runtime, {
    async connect(): Promise<void> {
      session = await openSession(ros.endpoint, { clock, signal: stop.signal });
      declare(new RosNode(session, ros.domain, name));
    },
    async work(): Promise<void> {
      connection.worked();
      const { ended } = session as ZenohSession;
      if (!ended.aborted) await once(ended, "abort");
      if (!stop.signal.aborted) throw ended.reason;
    },
    disconnect: () => session?.close(),
    backoff: RECONNECT,
    outage: new OutageLog(log, clock, purpose),
    deadline: stop.signal,
  });
  return async () => {
    connection.send("stop");
    stop.abort();
    await connection.ended;
    await session?.close();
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
  return joinGraph(ros, runtime, presence, (node) => {
    serveTrigger(node, service, runtime.clock, () => {
      const { ready: success, cause = "ready" } = readiness();
      return { success, message: cause };
    });
  });
}
