import { z } from "zod";
import { size } from "../../api/options.js";
import { headerValue, serverTimeout, serverUrl } from "../server-options.js";

/** A body is built as one string, and V8 holds none of 512 MiB. */
const BODY_BYTES_MAX: number = 256 * 1024 * 1024;

function checkNames(headers: Record<string, string>, context: z.RefinementCtx): void {
  for (const [index, name] of Object.keys(headers).entries()) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) {
      // Not quoted: `Authorization:Bearer x` without its space is one name to YAML.
      context.addIssue({ code: "custom", message: `header ${index + 1} has an invalid name` });
    } else if (/^(content-length|content-encoding|transfer-encoding)$/i.test(name)) {
      context.addIssue({ code: "custom", path: [name], message: "dc-engine sets this header" });
    }
  }
}

export const httpConfig = z.strictObject({
  url: serverUrl(/^https?:$/, "https://example.com/ingest").describe(
    "Where the Records go. A user and password in it are sent as Basic authentication.",
  ),
  method: z.enum(["POST", "PUT", "PATCH"]).default("POST").describe("The requests' method."),
  headers: z
    .record(z.string(), headerValue)
    .superRefine(checkNames)
    .default({})
    .describe("Sent with every request, such as `Authorization`."),
  body: z
    .enum(["array", "lines", "object"])
    .default("array")
    .describe("A JSON array of Records, JSON lines, or one Record a request."),
  compression: z.enum(["none", "gzip"]).default("none").describe("How bodies are compressed."),
  max_body: size
    .refine((bytes) => bytes > 0 && bytes <= BODY_BYTES_MAX, "max_body is from 1B to 256MiB")
    .meta({ title: "size" })
    .prefault("1MiB")
    .describe("The largest body, before compression. A Record that does not fit is parked."),
  timeout: serverTimeout,
});

export type HttpConfig = z.output<typeof httpConfig>;
export type HttpInput = z.input<typeof httpConfig>;
