import { messageOf } from "../../support/errors.js";
import { redact } from "../../support/redact.js";

interface Place {
  readonly bucket: string;
  readonly endpoint?: string;
  readonly access_key_id?: string;
  readonly secret_access_key?: string;
}

/** What the SDK adds to an error that came with a response. */
interface Answered extends Error {
  readonly $metadata?: { readonly httpStatusCode?: number };
  readonly $response?: { readonly headers?: Record<string, string> };
}

const ADVICE = new Map([
  ["NoSuchBucket", "the bucket does not exist: create it"],
  ["InvalidAccessKeyId", "the server does not know the access key: check access_key_id"],
  ["SignatureDoesNotMatch", "the server refuses the secret key: check secret_access_key"],
  ["AccessDenied", "access is denied: the key needs s3:PutObject on the bucket"],
  ["RequestTimeTooSkewed", "this machine's clock is too far from the server's: set the clock"],
  ["CredentialsProviderError", "no credentials: give access_key_id and secret_access_key"],
]);

function causeOf(error: Answered): string {
  const { name, $metadata, $response } = error;
  const advice = ADVICE.get(name);
  if (advice) return `${advice} (${name})`;
  const status = $metadata?.httpStatusCode;
  if (status === undefined) return messageOf(error);
  if (status === 407) return "HTTP 407: the proxy refuses the login in HTTP_PROXY";
  const region = $response?.headers?.["x-amz-bucket-region"];
  if (region && (status === 301 || status === 400)) {
    return `HTTP ${status} ${name}; the bucket's region is ${region}`;
  }
  // The SDK names an error after S3's code. A proxy's page or another kind of server has none.
  if (/^(Unknown|Error|\d+)/.test(name)) return `HTTP ${status}, and the answer is not S3's`;
  return `HTTP ${status} ${name}: ${error.message}`;
}

/**
 * A failed request, in words for a log. The error keeps nothing of the request, which is signed.
 */
export class S3Fault extends Error {
  /** S3's code, such as `NoSuchUpload`. */
  readonly code: string;
  readonly status: number | undefined;
  /** MinIO gives the ETag of the object that has failed a condition. */
  readonly etag: string | undefined;

  constructor(error: unknown, { bucket, endpoint, access_key_id, secret_access_key }: Place) {
    const answered = error as Answered;
    const cause = redact(causeOf(answered), [secret_access_key, access_key_id]);
    super(`the bucket ${bucket} at ${endpoint ?? "AWS"}: ${cause.slice(0, 500)}`);
    this.code = answered.name;
    this.status = answered.$metadata?.httpStatusCode;
    this.etag = answered.$response?.headers?.etag?.replaceAll('"', "");
  }

  /** A conditional write has found an object under its key. */
  get isKeyTaken(): boolean {
    return this.status === 412 || this.code === "PreconditionFailed";
  }

  get isNotImplemented(): boolean {
    return this.status === 501 || this.code === "NotImplemented";
  }

  /** The key is good, but not for this request. */
  get isForbidden(): boolean {
    return this.code === "AccessDenied";
  }

  /** The server has refused this request, and may well take another. */
  get isOfObject(): boolean {
    const ofSetUp = this.code !== "AccessDenied" && ADVICE.has(this.code);
    return !ofSetUp && [400, 403, 404, 409, 411, 413, 414].includes(this.status ?? 0);
  }

  get isBadKey(): boolean {
    return /^(KeyTooLong(Error)?|(XMinio)?Invalid(Object|Resource)Name)$/.test(this.code);
  }

  get isTooLarge(): boolean {
    return this.code === "EntityTooLarge" || this.status === 413;
  }
}
