import { isIP } from "node:net";
import { z } from "zod";
import type { Address } from "../../plugins/api/endpoint.js";
import { size } from "../../plugins/api/options.js";

export const DEFAULT_VECTOR_ADDRESS: Address = { host: "127.0.0.1", port: 24224 };

/** Vector refuses a smaller disk buffer. */
const BUFFER_BYTES_MIN = 268_435_488;

const path = z.string().min(1);

export const vectorKeys = z.strictObject({
  managed: z
    .boolean()
    .default(true)
    .describe("False writes the file and connects, and leaves running Vector to someone else."),
  binary: path.default("vector").describe("The program: a path, or a name to find in `PATH`."),
  config_path: path
    .optional()
    .describe("Where its configuration is written. By default, `vector.toml` in the data folder."),
  data_dir: path
    .optional()
    .describe("Where it keeps its buffers. By default, `vector` in the data folder."),
  bind_host: z
    .string()
    .refine((host) => isIP(host) !== 0, "Vector listens on an IP address, such as 127.0.0.1")
    .optional()
    .describe("The IP address that it listens on. By default, that of `shipper.address`."),
  buffer_size: size
    .refine((bytes) => bytes >= BUFFER_BYTES_MIN, `Vector needs at least ${BUFFER_BYTES_MIN} bytes`)
    .meta({ title: "size" })
    .prefault(BUFFER_BYTES_MIN)
    .describe("The disk buffer of each sink, and of a snippet's that has none."),
  snippets: z.array(path).default([]).describe("TOML files with Vector components of your own."),
  templates: z
    .boolean()
    .default(false)
    .describe("Has Vector fill in `%Y` and `{{ key }}` in paths, prefixes, URLs and headers."),
});

export type VectorSettings = z.output<typeof vectorKeys>;
