import { messageOf } from "../../support/errors.js";
import { redact } from "../../support/redact.js";

const ADVICE = new Map([
  ["UNKNOWN_TOPIC_OR_PARTITION", "the topic does not exist, and the broker does not create it"],
  ["TOPIC_AUTHORIZATION_FAILED", "this user has no access to the topic"],
  ["INVALID_TOPIC_EXCEPTION", 'the name is reserved, or differs from another only in "." and "_"'],
  ["INVALID_TIMESTAMP", "this machine's clock is too far from the broker's: set the clock"],
  ["GROUP_AUTHORIZATION_FAILED", "this user has no access to the group"],
  ["INVALID_SESSION_TIMEOUT", "the broker does not allow this session_timeout"],
  ["INCONSISTENT_GROUP_PROTOCOL", "the group's other members do not assign by range"],
  ["ILLEGAL_SASL_STATE", "this port takes no SASL login"],
  ["UNSUPPORTED_SASL_MECHANISM", "the broker does not offer this sasl.mechanism"],
]);

/** What a healthy cluster answers while it creates a topic, or moves a leader or a coordinator. */
const TRANSIENT: ReadonlySet<unknown> = new Set([
  "UNKNOWN_TOPIC_OR_PARTITION",
  "LEADER_NOT_AVAILABLE",
  "NOT_LEADER_FOR_PARTITION",
  "GROUP_LOAD_IN_PROGRESS",
  "GROUP_COORDINATOR_NOT_AVAILABLE",
  "NOT_COORDINATOR_FOR_GROUP",
]);

/** The usual cause when a broker closes the connection before it has answered. */
const HANG_UP = "the broker closed the connection; if that goes on, check tls and sasl";

/** A failed call of kafkajs, in words for a log. */
export class KafkaFault extends Error {
  /** The protocol's name for the error, such as `MESSAGE_TOO_LARGE`. */
  readonly type: string | undefined;
  readonly isTransient: boolean;

  constructor(subject: string, error: unknown, password: string | undefined) {
    // Creating topics fails with a list of errors.
    let inner = ((error as { errors?: unknown[] }).errors?.[0] ?? error) as Error & {
      type?: string;
      code?: unknown;
    };
    // Each layer of kafkajs's retries wraps the error again.
    while (inner.type === undefined && inner.cause instanceof Error) inner = inner.cause;
    const { type, name, code } = inner;
    let cause = messageOf(inner).trim();
    if (type) cause = `${ADVICE.get(type) ?? cause} (${type})`;
    else if (name === "KafkaJSConnectionClosedError") cause = HANG_UP;
    // A host with several addresses fails with a code and no message.
    else if (cause.endsWith(":")) cause = `${cause} ${code}`;
    super(`${subject}: ${redact(cause, [password])}`);
    this.type = type;
    this.isTransient = TRANSIENT.has(type) || name === "KafkaJSGroupCoordinatorNotFound";
  }
}
