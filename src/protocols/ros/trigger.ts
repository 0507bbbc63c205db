import { encoderFor } from "../../formats/cdr/encoder.js";
import { serviceHash } from "../../formats/msg/type-hash.js";
import { codecFor } from "../../formats/payload.js";
import type { Schema } from "../../record/record.js";
import { type Clock, systemClock } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import { asBuffer, type Undeclare, type ZenohSession } from "../zenoh/session.js";
import { attachmentOf, GID_BYTES, parseAttachment } from "./attachment.js";
import { dataKey } from "./keys.js";
import { checkName, type RosNode } from "./node.js";
import { USUAL_QOS } from "./tokens.js";

interface TriggerResult {
  readonly success: boolean;
  readonly message: string;
}

const TYPE = "std_srvs/srv/Trigger";
const RESPONSE_TEXT = "bool success\nstring message";
const RESPONSE: Schema = { name: `${TYPE}_Response`, encoding: "ros2msg", text: RESPONSE_TEXT };

/** Calls beyond these are refused while a slow handler is at work. */
const CALLS_MAX = 64;

function serviceNamed(name: string): { name: string; type: string; typeHash: string } {
  checkName(name);
  return { name, type: TYPE, typeHash: serviceHash(TYPE, "", RESPONSE_TEXT) };
}

/** Calls a `std_srvs/srv/Trigger`. Throws when nothing answers. */
export async function callTrigger(
  session: ZenohSession,
  domain: number,
  name: string,
  timeoutMs: number,
): Promise<TriggerResult> {
  const key = dataKey(domain, serviceNamed(name));
  const gid = session.id.padStart(2 * GID_BYTES, "0");
  const attachment = attachmentOf({ sequence: 1, sourceTime: systemClock.wallNs(), gid });
  const payload = encoderFor({ ...RESPONSE, name: `${TYPE}_Request`, text: "" })({});
  const replies: Buffer[] = [];
  await session.query({ key, payload, attachment }, timeoutMs, (reply) =>
    replies.push(reply.payload),
  );
  if (!replies[0]) throw new Error(`nothing serves ${name} in domain ${domain}`);
  return codecFor({ encoding: "cdr", schema: RESPONSE }).decode(replies[0]) as TriggerResult;
}

/** Serves a `std_srvs/srv/Trigger`. What the handler throws is answered as a failure. */
export function serveTrigger(
  node: RosNode,
  name: string,
  clock: Clock,
  handler: () => Promise<TriggerResult> | TriggerResult,
): Undeclare {
  const service = serviceNamed(name);
  const key = dataKey(node.domain, service);
  const encode = encoderFor(RESPONSE);
  let calls = 0;
  const call = async (): Promise<TriggerResult> => {
    try {
      if (++calls > CALLS_MAX) throw new Error(`${CALLS_MAX} calls are already waiting`);
      return await handler();
    } catch (error) {
      return { success: false, message: messageOf(error) };
    } finally {
      calls--;
    }
  };
  const stopServing = node.session.serve(key, async (query) => {
    // Any query with wildcards can reach us, but only a ROS client's query may run the handler.
    const request = parseAttachment(query.attachment && asBuffer(query.attachment));
    if (!request) throw new Error("a ROS request has the attachment of rmw_zenoh");
    const payload = encode(await call());
    return [{ key, payload, attachment: attachmentOf({ ...request, sourceTime: clock.wallNs() }) }];
  });
  const leaveGraph = node.announce({ ...service, kind: "server", qos: USUAL_QOS });
  return () => {
    leaveGraph();
    stopServing();
  };
}
