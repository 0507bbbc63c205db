import { once } from "node:events";
import { connect } from "node:net";
import type { Clock } from "../../../support/clock.js";
import { withTimeout } from "../../../support/deadline.js";
import type { Address } from "../../api/endpoint.js";

/** Connects and hangs up. Rejects with the reason why it cannot. */
export async function probeTcp(
  { host, port }: Address,
  timeoutMs: number,
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  const socket = connect({ host, port });
  // The socket's own timeout would start again once the name is looked up.
  const connecting = (): Promise<unknown> => once(socket, "connect");
  try {
    if (await withTimeout(clock, timeoutMs, connecting, signal)) return;
    signal.throwIfAborted();
    throw new Error("no answer");
  } finally {
    socket.destroy();
  }
}
