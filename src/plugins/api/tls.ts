/** The key `tls` of plugins that listen or connect over TCP. No message quotes a value. */
import { readFile } from "node:fs/promises";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { z } from "zod";
import { codeOf, messageOf, OptionError } from "../../support/errors.js";
import type { PluginContext } from "./context.js";

const PEM_START = "-----BEGIN ";

export const pemFile: z.ZodString = z
  .string()
  .min(1)
  .refine((path) => !path.includes(PEM_START), "give the path of a PEM file, not its text");

export const clientTlsKeys = z
  .strictObject({
    ca_file: pemFile.optional().describe("The authorities to trust, as PEM. By default, Node's."),
    cert_file: pemFile.optional().describe("A client certificate, as PEM."),
    key_file: pemFile.optional().describe("Its private key, as PEM."),
    key_passphrase: z.string().optional().describe("For a key that is encrypted."),
  })
  .refine(({ cert_file, key_file }) => (cert_file === undefined) === (key_file === undefined), {
    error: "give both cert_file and key_file, or neither",
  });

/** `true`, `false` or the keys. */
export function clientTls<Output, Input>(
  keys: z.ZodType<Output, Input>,
): z.ZodOptional<z.ZodType<Output | undefined, boolean | Input>> {
  const keysOf = (given: boolean | Input): unknown => {
    // From a variable it is text.
    const on = z.stringbool().safeParse(given).data ?? given;
    return on === true ? {} : on || undefined;
  };
  return z
    .preprocess(keysOf, keys.optional())
    .optional()
    .describe("Encrypts, and verifies the server's certificate. `true` takes the defaults.");
}

type TlsFiles = z.output<typeof clientTlsKeys>;

/** Reads the PEM files under the key `tls`, and checks that they go together. */
export async function readTlsFiles(
  files: TlsFiles,
  { resolvePath }: Pick<PluginContext, "resolvePath">,
): Promise<SecureContextOptions> {
  const read = async (name: keyof TlsFiles & `${string}_file`): Promise<string | undefined> => {
    const path = files[name];
    if (path === undefined) return undefined;
    const pem = await readFile(resolvePath(path), "utf8").catch((error) => {
      // Node's message quotes the path, which may be a key that was pasted in its place.
      const cause = codeOf(error) === "ENOENT" ? "there is no such file" : codeOf(error);
      throw new OptionError(["tls", name], `cannot read it: ${cause}`);
    });
    if (pem.includes(PEM_START)) return pem;
    throw new OptionError(["tls", name], "it is not a PEM file");
  };
  const [ca, cert, key] = [await read("ca_file"), await read("cert_file"), await read("key_file")];
  const options = { ca, cert, key, passphrase: files.key_passphrase };
  try {
    createSecureContext(options);
  } catch (error) {
    throw new OptionError(["tls"], `cannot use the certificate and key: ${messageOf(error)}`);
  }
  return options;
}
