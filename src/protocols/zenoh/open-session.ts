import { RECORD_BYTES_MAX } from "../../record/record.js";
import { systemClock } from "../../support/clock.js";
import { codeOf, messageOf } from "../../support/errors.js";
import type { SessionOptions, ZenohSession } from "./session.js";
import { LoginError } from "./tcp-link.js";
import { TcpSession } from "./tcp-session.js";

const DEFAULTS: SessionOptions = {
  clock: systemClock,
  silenceMs: 8000,
  messageBytesMax: RECORD_BYTES_MAX,
  burstMs: 0,
};

/** Connects once, as a client, to `tcp/HOST:PORT` or `ws/HOST:PORT`. */
export async function openSession(
  endpoint: string,
  options: Partial<SessionOptions> = {},
): Promise<ZenohSession> {
  const [transport, address = ""] = endpoint.split("/");
  const settings = { ...DEFAULTS, ...options };
  try {
    if (transport === "tcp") return await TcpSession.open(address, settings);
    const { WsSession } = await import("./ws-session.js");
    return await WsSession.open(address, settings);
  } catch (cause) {
    if (cause instanceof LoginError)
      throw new Error(`cannot use the Zenoh router at ${endpoint}: ${cause.message}`, { cause });
    // Where a name has several addresses, Node's error has a code and no message.
    const reason = messageOf(cause) || codeOf(cause);
    throw new Error(`no Zenoh router at ${endpoint}: ${reason}`, { cause });
  }
}
