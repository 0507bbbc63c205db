/** Keeps secrets out of logs, error messages, the inspector and the console. */
import { unescape as percentDecoded } from "node:querystring";

/** Gives the text with every secret hidden. */
export type Mask = (text: string) => string;

export const HIDDEN = "***";

/** A client's error often quotes the URL that the client was given. */
const URL_PASSWORD = /(:\/\/[^\s/:@]{0,256}):[^\s/]{1,1024}@/g;

/** Each secret as a server may echo it. The longest come first, since they can contain others. */
function spellingsOf(secrets: readonly (string | undefined)[]): string[] {
  const spellings = secrets.flatMap((secret = "") => [
    secret,
    percentDecoded(secret),
    new URLSearchParams({ "": secret }).toString().slice(1),
    JSON.stringify(secret).slice(1, -1),
  ]);
  return [...new Set(spellings)].filter(Boolean).sort((a, b) => b.length - a.length);
}

/** Hides the given secrets, and the password of every URL. */
export function redact(text: string, secrets: readonly (string | undefined)[] = []): string {
  return spellingsOf(secrets)
    .reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text)
    .replace(URL_PASSWORD, `$1:${HIDDEN}@`);
}

/** A key whose value, or all below it, is a secret. */
export const SECRET_KEY =
  /pass(word|wd|phrase)|secret|token|credential|authorization|^headers$|(api|access|shared|private)_?key/i;

/** The part of a value that is a secret: all of it under such a key, and else a URL's password. */
export function secretOf(value: string, keys: readonly unknown[]): string | undefined {
  const isSecret = SECRET_KEY.test(String(keys.at(-1))) || keys.at(-2) === "headers";
  return isSecret ? value : /^[a-z][\w+.-]*:\/\/[^:/]*:(.*)@/is.exec(value)?.[1];
}

/** The last `@` ends the login, since people leave one in a password unescaped. */
const URL_PARTS = /^[a-z][\w+.-]*:\/\/(?:([^:/]*)(?::(.*))?@)?[^/?]*([^?]*)\??(.*)$/is;

/** A webhook's address is its secret. A part this long is no ordinary name. */
const URL_SECRET_LENGTH = 16;

/** A short setting is hidden only as a whole word, or it would match inside ordinary words. */
const WORD_LENGTH_MAX = 5;

function secretsInUrl(text: string): string[] {
  const [, user, password, path = "", query = ""] = URL_PARTS.exec(text.trim()) ?? [];
  const pairs = [...new URLSearchParams(query)];
  const named = pairs.flatMap(([key, value]) => (SECRET_KEY.test(key) ? value : []));
  const parts = [...path.split("/"), ...pairs.map(([, value]) => value)];
  const long = parts.filter((part) => part.length >= URL_SECRET_LENGTH);
  if (user === undefined) return [...named, ...long];
  const login = percentDecoded(`${user}:${password ?? ""}`);
  return [password ?? user, Buffer.from(login).toString("base64"), ...named, ...long];
}

export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  return (
    Array.isArray(value) || (Object.getPrototypeOf(value) ?? Object.prototype) === Object.prototype
  );
}

function secretsIn(value: unknown, isSecret: boolean, seen: Set<object>): string[] {
  if (typeof value === "string" || typeof value === "number") {
    const text = String(value).trim();
    return isSecret ? [text, text.replace(/^(Bearer|Basic|Token) +/i, "")] : secretsInUrl(text);
  }
  // A program's configuration also has its plugins, with their schemas and clients.
  if (!isPlain(value) || seen.has(value)) return [];
  seen.add(value);
  return Object.entries(value).flatMap(([key, item]) =>
    secretsIn(item, isSecret || SECRET_KEY.test(key), seen),
  );
}

function patternOf(secret: string): string {
  const escaped = secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return secret.length > WORD_LENGTH_MAX ? escaped : `(?<![\\w.])${escaped}(?!\\w)`;
}

/** `redact` for all the secrets in `settings`: a configuration as it was given, or a part of it. */
export function maskOf(settings: unknown): Mask {
  const secrets = spellingsOf(secretsIn(settings, false, new Set()));
  if (secrets.length === 0) return (text) => redact(text);
  const pattern = new RegExp(secrets.map(patternOf).join("|"), "g");
  return (text) => redact(text.replace(pattern, HIDDEN));
}
