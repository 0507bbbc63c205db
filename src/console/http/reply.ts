import type { OutgoingHttpHeaders, ServerResponse } from "node:http";

/** A request that is not served, with the status that says why. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const POLICY: string = [
  "default-src 'none'",
  ...["script", "style", "font", "connect", "worker"].map((kind) => `${kind}-src 'self'`),
  "img-src 'self' data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

export function headersFor(contentType: string): OutgoingHttpHeaders {
  return {
    "content-type": contentType,
    "cache-control": "no-store",
    "content-security-policy": POLICY,
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
  };
}

export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  if (status === 401) response.setHeader("www-authenticate", "Bearer");
  response.writeHead(status, headersFor("application/json")).end(`${JSON.stringify(body)}\n`);
}

export function markAsDownload(response: ServerResponse, name: string): void {
  response.setHeader(
    "content-disposition",
    `attachment; filename="${name.replace(/[^\w.-]/g, "_")}"`,
  );
}
