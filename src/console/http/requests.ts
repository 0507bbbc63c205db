import type { IncomingMessage } from "node:http";
import { z } from "zod";
import type { Events, MapQuery, RetryRequest } from "../api.js";
import { HttpError } from "./reply.js";

const BODY_BYTES_MAX: number = 256 * 1024;

const topic = z.string().min(1).max(1024);

export const mapQuery: z.ZodType<MapQuery> = z.strictObject({
  robot: z.string().optional(),
  known: z.string().optional(),
});

const STREAMS = ["fleet", "alerts", "pipeline", "topics", "tail", "inspector"] as const;

export type StreamName = Extract<keyof Events, (typeof STREAMS)[number]>;

export const eventsQuery: z.ZodType<{ streams: StreamName[]; topic?: string }> = z
  .strictObject({
    streams: z
      .string()
      .default("")
      .transform((list) => [...new Set(list.split(",").filter(Boolean))])
      .pipe(z.array(z.enum(STREAMS))),
    topic: topic.optional(),
  })
  .refine((query) => query.topic !== undefined || !query.streams.includes("tail"), {
    path: ["topic"],
    error: "the tail stream needs one",
  });

export const retryBody: z.ZodType<RetryRequest> = z.strictObject({
  // An empty selection must not be taken for all.
  ids: z.array(z.string()).min(1).optional(),
  from: z.string().optional(),
  topic: topic.optional(),
});

function checked<Value>(schema: z.ZodType<Value>, given: unknown): Value {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  const [issue] = error.issues;
  throw new HttpError(400, [issue?.path.join("."), issue?.message].filter(Boolean).join(": "));
}

export function queryOf<Value>({ url = "" }: IncomingMessage, schema: z.ZodType<Value>): Value {
  return checked(schema, Object.fromEntries(new URLSearchParams(/\?(.*)/s.exec(url)?.[1])));
}

export async function bodyOf<Value>(
  request: IncomingMessage,
  schema: z.ZodType<Value>,
  /** Stands for an empty body, where the route takes one. */
  fallback?: Value,
): Promise<Value> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > BODY_BYTES_MAX) break;
    chunks.push(chunk);
  }
  if (bytes > BODY_BYTES_MAX) {
    request.resume();
    throw new HttpError(413, `a body has at most ${BODY_BYTES_MAX} bytes`);
  }
  if (bytes === 0 && fallback !== undefined) return fallback;
  let value: unknown;
  try {
    value = JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    throw new HttpError(400, "the body is not JSON");
  }
  return checked(schema, value);
}
