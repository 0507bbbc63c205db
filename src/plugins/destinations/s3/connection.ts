/** The keys that say where a bucket is, for whatever writes to one. */
import { z } from "zod";
import { serverTimeout } from "../server-options.js";

/** MinIO's limit for one part of a key. It also leaves most of S3's 1,024 bytes to the rest. */
const PREFIX_BYTES_MAX = 255;

function isEndpoint(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, username, password, search, hash } = new URL(text);
  return /^https?:$/.test(protocol) && `${username}${password}${search}${hash}` === "";
}

export const bucketKeys = z.strictObject({
  bucket: z
    .string()
    .regex(/^\w[\w.-]{1,254}$/, 'write the name alone, without "s3://" or a path (see key_prefix)')
    .describe("The bucket's name. It must exist."),
  endpoint: z
    .string()
    .trim()
    .refine(isEndpoint, "write http://HOST:PORT or https://HOST, with no password or query")
    .optional()
    .describe("The URL of a store other than AWS, such as MinIO."),
  region: z
    .string()
    .regex(/^[\w-]+$/, "a region reads like eu-west-1")
    .optional()
    .describe("By default `AWS_REGION`, or else `us-east-1`."),
  force_path_style: z
    .boolean()
    .optional()
    .describe("Put the bucket in the path, not in the host name. By default, with an `endpoint`."),
  access_key_id: z
    .string()
    .trim()
    .min(1)
    .optional()
    .describe(
      "Without it, the AWS SDK looks in the environment, its profiles and the host's role.",
    ),
  secret_access_key: z.string().trim().min(1).optional().describe("Goes with `access_key_id`."),
  key_prefix: z
    .string()
    .overwrite((prefix) => prefix.replace(/^\//, ""))
    .refine(
      (prefix) => Buffer.byteLength(prefix) <= PREFIX_BYTES_MAX,
      `a prefix has at most ${PREFIX_BYTES_MAX} bytes`,
    )
    .refine(
      (prefix) => !/(^|\/)(\.{0,2}\/|\.{1,2}$)|[\\\p{Cc}\p{Cs}]/u.test(prefix),
      'a prefix has no empty part, "." or "..", and no backslash or control character',
    )
    .default("")
    .describe("What every key starts with, such as `fleet/`."),
  timeout: serverTimeout,
});

/** With a slash at its end, unless it is empty. */
export function prefixOf({ key_prefix }: { readonly key_prefix: string }): string {
  return key_prefix.replace(/[^/]$/, "$&/");
}

export function requireBothKeys(
  { access_key_id, secret_access_key }: z.output<typeof bucketKeys>,
  context: z.RefinementCtx,
): void {
  if ((access_key_id === undefined) === (secret_access_key === undefined)) return;
  context.addIssue({
    code: "custom",
    path: [access_key_id === undefined ? "secret_access_key" : "access_key_id"],
    message: "give both access_key_id and secret_access_key, or neither",
  });
}
