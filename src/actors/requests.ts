/**
 * Every request between the CLI, the Bridge and the Shipper, and between a robot and its server,
 * with its form on their sockets.
 * To add a request, add a row to `REQUESTS`. The compiler then asks for its handler.
 */
import { z } from "zod";
import { parseJson, stringifyJson } from "../formats/json/json.js";
import type { LinkPeer } from "../plugins/api/link.js";
import type { StreamName } from "../protocols/forward/link-session.js";
import { askControl } from "../protocols/local/control.js";
import { REASON_LENGTH_MAX, type TriggeredCapture } from "../record/capture.js";
import { FETCH_TOPICS_MAX, OPEN_FETCHES_MAX } from "../record/fetch.js";
import type { HealthPose } from "../record/health.js";
import type { HistoryContents, HistoryTimeline, TimeSpan } from "../record/history.js";
import type { Status } from "../record/ledger.js";
import { LIFECYCLE_COMMANDS, type LifecycleState, type PartChange } from "../record/lifecycle.js";
import type { JsonValue, Schema } from "../record/record.js";
import type { HoldState, LogMark } from "../storage/ledger/holds.js";
import type { Survey } from "../storage/log/survey.js";
import { within } from "../support/deadline.js";
import { ConfigError } from "../support/errors.js";
import {
  alertNote,
  type FetchAnswer,
  fetchAnswer,
  fetchKey,
  healthReport,
  historyTimeline,
  JOINED_ALERTS_MAX,
  READ_BYTES_MAX,
  remoteAlert,
} from "./link/messages.js";
import type { Readiness } from "./readiness.js";
import type { RetryResult } from "./shipper/commit/requeue.js";
import type { Append, Hello, Reconfigure } from "./shipper/remote/protocol.js";

/** The two ends of a link between dc-engines. Neither trusts what the other sends. */
type Peer = "robot" | "server";

/** `link` is the server through which a Shipper in its own process serves one Bridge. */
type Answerer = "bridge" | "shipper" | "link" | Peer;

type Message = Readonly<Record<string, unknown>>;

/** Converts a value to its form on a socket, and back. */
interface Codec<Value, Encoded> {
  encode(value: Value): Encoded;
  decode(encoded: Encoded): Value;
}

interface Row<By extends Answerer, Args, Result> {
  readonly answeredBy: By;
  /** Checks arguments that come from outside. The control socket takes only rows that have one. */
  readonly schema?: z.ZodType<Args>;
  /** Whether a member of the data folder's group may ask. Such a request must change nothing. */
  readonly groupMayAsk?: boolean;
  /** The name on a socket, where that is not the row's name. */
  readonly wireName?: string;
  readonly argsCodec?: Codec<Message, Message>;
  readonly resultCodec?: Codec<Result, string>;
  /** Checks the result that a peer gives. Without it, that result is ignored. */
  readonly resultSchema?: z.ZodType<Result>;
  /** The stream that carries the request to a peer, and its result. By default, `control`. */
  readonly stream?: StreamName;
}

/** `returns<Result>().from(answerer, …)` makes a row. `Args` is given, or follows from the schema. */
function returns<Result, Given = unknown>(): {
  from<By extends Answerer, Args extends Given = Given>(
    answeredBy: By,
    options?: Omit<Row<By, Args, Result>, "answeredBy">,
  ): Row<By, Args, Result>;
} {
  return { from: (answeredBy, options) => ({ answeredBy, ...options }) };
}

type None = Record<string, never>;
const none: z.ZodType<None> = z.object({});

const nanoseconds = z.string().regex(/^-?\d{1,19}$/, "expected nanoseconds, as decimal text");
const PIN_MS_MAX: number = 366 * 24 * 3600 * 1000;

/** JSON gives a time near 1970 back as a number. */
function parseHistory(text: string): HistoryContents {
  const exact = <Span extends Partial<TimeSpan>>(span: Span): Span => {
    const { first_time, last_time = 0n } = span;
    if (first_time === undefined) return span;
    return { ...span, first_time: BigInt(first_time), last_time: BigInt(last_time) };
  };
  const contents = parseJson(text) as HistoryContents;
  return exact({ ...contents, topics: contents.topics.map(exact) });
}

const REQUESTS = {
  /** The Ledger. */
  status: returns<Status>().from("shipper", { schema: none, groupMayAsk: true }),
  /** What the log's files hold, and where they are damaged. */
  survey: returns<Survey>().from("shipper", { schema: none, groupMayAsk: true }),
  /** Drops the Records that are pending for a Destination, or else the `history`. */
  forget: returns<{ readonly forgotten: number }>().from("shipper", {
    schema: z.object({ destination: z.string() }),
  }),
  /** Puts the matching dead letters back into the log. */
  retry: returns<RetryResult>().from("shipper", {
    schema: z.object({
      ids: z.array(z.string()).readonly().optional(),
      owner: z.string().optional(),
      topic: z.string().optional(),
      cause: z.string().optional(),
    }),
  }),
  /** By Destination id: its name in a Route. */
  destinationKeys: returns<Record<string, string>, None>().from("shipper"),
  /** Stops the Destinations that a reload removes, and starts those that it adds or changes. */
  completeReload: returns<PartChange[], None>().from("shipper"),
  /** Says which Sources `status` shows. */
  nameSources: returns<void, { ids: readonly string[] }>().from("shipper"),
  /** The positions that were committed with a Source's Records. */
  positionsOf: returns<Record<string, JsonValue>, { source: string }>().from("shipper"),
  storeSchema: returns<void, { schema: Schema }>().from("shipper"),
  /** Keeps the log from the mark on, until a lane needs the space or the Source is removed. */
  holdLog: returns<HoldState, { source: string; mark: LogMark }>().from("shipper"),
  /** The history's span, and each topic's. */
  history: returns<HistoryContents>().from("shipper", {
    schema: none,
    groupMayAsk: true,
    resultCodec: { encode: stringifyJson, decode: parseHistory },
  }),
  /**
   * Keeps a window of the history from `max_size` and `max_age` for so long, even through a restart.
   * A pin replaces the one of its id. `exportLog` pins the window that it writes.
   */
  pinHistory: returns<void>().from("shipper", {
    schema: z.object({
      id: z.string().min(1).max(255),
      start: nanoseconds,
      end: nanoseconds,
      topics: z.array(z.string().max(1024)).max(256).readonly().optional(),
      forMs: z.int().positive().max(PIN_MS_MAX),
    }),
  }),
  unpinHistory: returns<void>().from("shipper", { schema: z.object({ id: z.string() }) }),
  /** True when these Destinations have all that the log has now; false when the signal aborts. */
  confirmed: returns<boolean, { keys: readonly string[] }>().from("shipper"),
  /** Resolves when no configured Destination has a Record pending, or the signal aborts. */
  delivered: returns<void, None>().from("shipper"),

  /** Attaches the Bridge. The result is that of `destinationKeys`. */
  hello: returns<Record<string, string>, Hello>().from("link"),
  /** The first half of a reload. The result is that of `destinationKeys`. */
  reconfigure: returns<Record<string, string>, Reconfigure>().from("link"),
  /** True after fsync; false when the Records were given up for lack of space. */
  append: returns<boolean, Append>().from("link"),
  flush: returns<void, None>().from("link", { wireName: "hurry" }),
  /** The Bridge is stopping, so its batches must not wait for disk space. */
  leave: returns<void, None>().from("link"),
  /** The heartbeat. The result says why the Shipper takes no Records, if it takes none. */
  beat: returns<string | undefined, None>().from("link"),

  ready: returns<Readiness>().from("bridge", { schema: none, groupMayAsk: true }),
  /** Makes the engine serve its console on a socket in the data folder. */
  console: returns<void>().from("bridge", { schema: none }),
  lifecycle: returns<LifecycleState>().from("bridge", {
    schema: z.object({ command: z.enum(LIFECYCLE_COMMANDS) }),
  }),
  /** Applies the configuration's file as it is now. */
  reload: returns<PartChange[]>().from("bridge", { schema: none }),
  /** Adds what only the Bridge knows to the committed counts of the Sources. */
  sources: returns<Status["sources"], { committed: Status["sources"] }>().from("bridge"),
  /** From the engine's own last odometry. */
  pose: returns<{ topic: string; pose: HealthPose } | undefined, None>().from("bridge"),
  /** Of the Rules that the engine runs. */
  ruleIds: returns<string[], None>().from("bridge"),
  /** Triggers the black box. */
  capture: returns<TriggeredCapture[]>().from("bridge", {
    schema: z.strictObject({
      id: z.string().optional(),
      time: z.union([z.bigint(), z.string()], "expected nanoseconds, as a bigint").optional(),
      origin: z.string().min(1).max(255).optional(),
      reason: z.string().max(REASON_LENGTH_MAX).optional(),
    }),
    // This is the form that version 1 of both sockets has.
    wireName: "service",
    argsCodec: {
      encode: (args) => ({ name: "capture", request: { ...args, json: true } }),
      decode: ({ name, request }) => {
        if (name !== "capture") throw unknownRequest();
        const { json: _, ...args } = { ...(request as Message) };
        return args;
      },
    },
    // The result goes as text, because the control socket cannot carry a bigint.
    resultCodec: { encode: stringifyJson, decode: (text) => parseJson(text) as TriggeredCapture[] },
  }),

  /** `time_ms` is the robot's clock, until it knows its offset. The result is the server's. */
  health: returns<number>().from("server", {
    schema: z.object({
      report: healthReport,
      time_ms: z.number().optional(),
      /** The fetches that the robot keeps a pin or a file for. */
      fetches: z.array(fetchKey).max(OPEN_FETCHES_MAX).optional(),
    }),
    resultSchema: z.number(),
  }),
  /** True once the Alerts are in the server's store, and false where the server keeps none. */
  joinAlerts: returns<boolean>().from("server", {
    schema: z.object({ alerts: z.array(remoteAlert).max(JOINED_ALERTS_MAX).readonly() }),
    resultSchema: z.boolean(),
  }),

  /** What an operator has done on the server. */
  changeAlert: returns<void>().from("robot", {
    schema: z.object({
      id: z.int(),
      created_at: z.string(),
      action: z.enum(["acknowledge", "resolve"]),
      acknowledged_note: alertNote.optional(),
      resolved_note: alertNote.optional(),
    }),
  }),
  /** What the history has of the topics that may be fetched. False where none may. */
  listHistory: returns<HistoryTimeline | false>().from("robot", {
    schema: none,
    resultSchema: historyTimeline.or(z.literal(false)),
    stream: "files",
  }),
  /** Pins the window at once, and answers when its file is written. It names only topics and times. */
  prepareFetch: returns<FetchAnswer>().from("robot", {
    schema: z.strictObject({
      key: fetchKey,
      start: z.string().max(40),
      end: z.string().max(40),
      topics: z
        .array(z.string().startsWith("/").max(1024))
        .max(FETCH_TOPICS_MAX)
        .readonly()
        .nullable(),
    }),
    resultSchema: fetchAnswer,
  }),
  readFetch: returns<Uint8Array>().from("robot", {
    schema: z.strictObject({
      key: fetchKey,
      offset: z.int().min(0),
      length: z.int().min(1).max(READ_BYTES_MAX),
    }),
    resultSchema: z.instanceof(Uint8Array),
    stream: "files",
  }),
  /** The fetch is done or cancelled, so its pin and its file can go. */
  endFetch: returns<void>().from("robot", { schema: z.strictObject({ key: fetchKey }) }),
};

type Table = typeof REQUESTS;
export type RequestName = keyof Table;
export type AnsweredBy<By extends Answerer> = {
  [Name in RequestName]: Table[Name]["answeredBy"] extends By ? Name : never;
}[RequestName];
export type ArgsOf<Name extends RequestName> = z.output<NonNullable<Table[Name]["schema"]>>;
export type ResultOf<Name extends RequestName> = ReturnType<
  NonNullable<Table[Name]["resultCodec"]>["decode"]
>;

/** Makes a request. `signal` ends a request that waits. */
export type Ask<Names extends RequestName> = <Name extends Names>(
  name: Name,
  args: ArgsOf<Name>,
  signal?: AbortSignal,
) => Promise<ResultOf<Name>>;

export type Handlers<Names extends RequestName> = {
  readonly [Name in Names]: (
    args: ArgsOf<Name>,
    signal?: AbortSignal,
  ) => Promise<ResultOf<Name>> | ResultOf<Name>;
};

export function answerWith<Names extends RequestName>(handlers: Handlers<Names>): Ask<Names> {
  return async (name, args, signal) => handlers[name](args, signal);
}

/** Answers some requests with `handlers`, and passes the others to `ask`. */
export function override<Names extends RequestName>(
  ask: Ask<Names>,
  handlers: Partial<Handlers<Names>>,
): Ask<Names> {
  return async (name, args, signal) => {
    const handler: Handlers<Names>[typeof name] | undefined = handlers[name];
    return handler ? handler(args, signal) : ask(name, args, signal);
  };
}

/** Checks arguments against the row's schema, where it has one. */
export function parseArgs<Name extends RequestName>(name: Name, args: unknown): ArgsOf<Name> {
  const { data = args, error } = rowOf(name).schema?.safeParse(args) ?? {};
  const [issue] = error?.issues ?? [];
  if (issue) throw new ConfigError(`cannot ${name}: ${[...issue.path, issue.message].join(": ")}`);
  return data as ArgsOf<Name>;
}

// On a socket, a request is its arguments and one key more, which holds its name. That key is `ask`
// for the Bridge. For the Shipper it is `command` on the control socket, and `method` on the link.
// Between a robot and its server it is `method` too.

type NameKey = "ask" | "command" | "method";

/** Who answers the requests that arrive on a socket. Requests for anyone else are refused. */
type Answerers = { readonly [By in Answerer]?: Ask<AnsweredBy<By>> };

function rowOf(name: RequestName): Row<Answerer, unknown, unknown> {
  return REQUESTS[name];
}

const BY_WIRE_NAME: ReadonlyMap<unknown, RequestName> = new Map(
  (Object.keys(REQUESTS) as RequestName[]).map((name) => [rowOf(name).wireName ?? name, name]),
);

function unknownRequest(): Error {
  return new Error("this engine does not know that request");
}

function encode(name: RequestName, args: object, shipperKey: NameKey): Message {
  const { answeredBy, wireName = name, argsCodec } = rowOf(name);
  const key = answeredBy === "bridge" ? "ask" : shipperKey;
  return { [key]: wireName, ...(argsCodec?.encode({ ...args }) ?? args) };
}

function decodeResult<Name extends RequestName>(name: Name, result: unknown): ResultOf<Name> {
  return (rowOf(name).resultCodec?.decode(result as string) ?? result) as ResultOf<Name>;
}

function decode(message: unknown, key: NameKey): { name: RequestName; args: Message } {
  const { [key]: wireName, ...args } = { ...(message as Message) };
  const name = BY_WIRE_NAME.get(wireName);
  if (!name || (rowOf(name).answeredBy === "bridge") !== (key === "ask")) throw unknownRequest();
  return { name, args };
}

async function answer(answerers: Answerers, name: RequestName, args: Message): Promise<unknown> {
  const { answeredBy, argsCodec, resultCodec } = rowOf(name);
  const ask = answerers[answeredBy] as Ask<RequestName> | undefined;
  if (!ask) throw unknownRequest();
  const result = await ask(name, parseArgs(name, argsCodec?.decode(args) ?? args));
  return resultCodec ? resultCodec.encode(result) : result;
}

/** Asks the engine that holds a data folder. Undefined when none answers, or the signal aborts. */
export async function askEngine<Name extends RequestName>(
  dir: string,
  name: Name,
  args: ArgsOf<Name>,
  signal?: AbortSignal,
): Promise<{ result: ResultOf<Name> } | undefined> {
  const request = encode(name, args, "command");
  const message = rowOf(name).answeredBy === "bridge" ? { command: "bridge", request } : request;
  const answered = await askControl(dir, message, signal);
  return answered && { result: decodeResult(name, answered.result) };
}

/** Answers a message of the control socket. On the group's socket, `groupRefusal` is given. */
export async function answerControl(
  answerers: Answerers,
  message: unknown,
  groupRefusal?: string,
): Promise<unknown> {
  const { command, request } = { ...(message as Message) };
  const { name, args } = command === "bridge" ? decode(request, "ask") : decode(message, "command");
  if (groupRefusal !== undefined && !rowOf(name).groupMayAsk) throw new Error(groupRefusal);
  if (!rowOf(name).schema) throw unknownRequest();
  return answer(answerers, name, args);
}

/** Asks the other end of the link between a Bridge and a Shipper. */
export async function askOver<Name extends RequestName>(
  link: { call(message: object): Promise<unknown> },
  name: Name,
  args: ArgsOf<Name>,
): Promise<ResultOf<Name>> {
  return decodeResult(name, await link.call(encode(name, args, "method")));
}

/** Answers a message of the link, at either end. */
export async function answerLink(answerers: Answerers, message: object): Promise<unknown> {
  const { name, args } = decode(message, "ask" in message ? "ask" : "method");
  return answer(answerers, name, args);
}

/** Asks the other end of a link between dc-engines. */
export function askingPeer<By extends Peer>(peer: LinkPeer): Ask<AnsweredBy<By>> {
  return async (name, args, signal) => {
    const { stream = "control", resultSchema } = rowOf(name);
    const calling = peer.call(stream, encode(name, args, "method"));
    const result = await (signal ? within(signal, calling) : calling);
    signal?.throwIfAborted();
    const { data, error } = resultSchema?.safeParse(result) ?? {};
    if (error) throw new Error(`the answer to ${name} is wrong: ${z.prettifyError(error)}`);
    return data as ResultOf<typeof name>;
  };
}

/** Answers a request of that other end. */
export async function answerPeer(
  answerers: Pick<Answerers, Peer>,
  message: unknown,
): Promise<unknown> {
  const { name, args } = decode(message, "method");
  return answer(answerers, name, args);
}
