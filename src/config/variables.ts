import { secretOf } from "../support/redact.js";

const REFERENCE = /\$(\$?)\{([^{}]*)\}/g;

export const UNSET_IN_SECRET =
  "${ starts a variable, and that one is not set; write a literal ${ as $${, or put the whole secret in a variable";

/** A reference amid a secret's other characters may be a part of it, so its name is not shown. */
export function mayReveal(value: string, keys: readonly unknown[]): boolean {
  const secret = secretOf(value, keys) ?? "";
  return secret.includes("${") && !/^(\w+ )?\$\{[^{}]*\}$/.test(secret);
}

/** Text that `expandVariables` gives back as it is now. */
export function escapeVariables(text: string): string {
  return text.replace(/\$\{[^{}]*\}/g, "$$$&");
}

/**
 * Expands `${VAR}` and `${VAR:-default}`; `$${` is a literal `${`. What a variable holds is never
 * expanded again. `fault` is told of a reference that has no value.
 */
export function expandVariables(
  text: string,
  variables: NodeJS.ProcessEnv,
  fault: (message: string) => void,
): string {
  return text.replace(REFERENCE, (reference, escaped: string, inside: string) => {
    if (escaped) return reference.slice(1);
    const [, name, fallback] = /^([A-Za-z_]\w*)(?::-(.*))?$/s.exec(inside) ?? [];
    if (name === undefined) {
      fault(`write a variable as \${NAME} or \${NAME:-default}, and a literal \${ as $\${`);
      return reference;
    }
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
    if (fallback !== undefined) return value || fallback;
    if (value === undefined) fault(`the environment variable ${name} is not set`);
    return value ?? reference;
  });
}
