/** Services with values in place of bytes, and `std_srvs/srv/Trigger`. */
import { encoderFor } from "../../formats/cdr/encoder.js";
import { serviceHash, typeHash } from "../../formats/msg/type-hash.js";
import { codecFor } from "../../formats/payload.js";
import type { Schema } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import { checkName } from "./names.js";
import type { RosTransport, Service } from "./transport.js";

export interface ServiceType {
  /** Such as `std_srvs/srv/Trigger`. */
  readonly type: string;
  /** `ros2msg` text, followed by the types that it uses. */
  readonly request: string;
  readonly response: string;
}

function schemasOf({ type, request, response }: ServiceType): [request: Schema, response: Schema] {
  return [
    { name: `${type}_Request`, encoding: "ros2msg", text: request },
    { name: `${type}_Response`, encoding: "ros2msg", text: response },
  ];
}

function serviceOf(name: string, serviceType: ServiceType): Service {
  const { type, request, response } = serviceType;
  const [requestHash = "", responseHash = ""] = schemasOf(serviceType).map(typeHash);
  checkName(name);
  return { name, type, typeHash: serviceHash(type, request, response), requestHash, responseHash };
}

/** Throws when nothing answers, or the answer does not fit the type. */
export async function callService(
  transport: RosTransport,
  name: string,
  type: ServiceType,
  { request, timeoutMs }: { readonly request: object; readonly timeoutMs: number },
): Promise<unknown> {
  const [requestSchema, schema] = schemasOf(type);
  const reply = await transport.call(
    serviceOf(name, type),
    encoderFor(requestSchema)(request),
    timeoutMs,
  );
  return codecFor({ encoding: "cdr", schema }).decode(reply);
}

interface TriggerResult {
  readonly success: boolean;
  readonly message: string;
}

const TRIGGER: ServiceType = {
  type: "std_srvs/srv/Trigger",
  request: "",
  response: "bool success\nstring message",
};

/** Calls beyond these are refused while a slow handler is at work. */
const CALLS_MAX = 64;

export function callTrigger(
  transport: RosTransport,
  name: string,
  timeoutMs: number,
): Promise<TriggerResult> {
  return callService(transport, name, TRIGGER, {
    request: {},
    timeoutMs,
  }) as Promise<TriggerResult>;
}

/** What the handler throws is answered as a failure. Returns the service's stop. */
export function serveTrigger(
  transport: RosTransport,
  name: string,
  handler: () => Promise<TriggerResult> | TriggerResult,
): () => void {
  const encode = encoderFor(schemasOf(TRIGGER)[1]);
  let calls = 0;
  return transport.serve(serviceOf(name, TRIGGER), async () => {
    try {
      if (++calls > CALLS_MAX) throw new Error(`${CALLS_MAX} calls are already waiting`);
      return encode(await handler());
    } catch (error) {
      return encode({ success: false, message: messageOf(error) });
    } finally {
      calls--;
    }
  });
}
