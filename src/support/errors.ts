/** A plugin module has its own copy of these classes, or none, so they are known by name. */
function isNamed(value: unknown, name: string): boolean {
  return value instanceof Error && value.name === name;
}

/**
 * The Record is at fault, not the connection: it is parked as a dead letter and the rest go on.
 * Thrown by a Destination's `write`, it says that nothing of the batch was stored.
 */
export class BadRecordError extends Error {
  override readonly name: string = "BadRecordError";

  static override [Symbol.hasInstance](value: unknown): boolean {
    return isNamed(value, "BadRecordError");
  }
}

/** The configuration or the command line is at fault. The CLI exits with 2. */
export class ConfigError extends Error {
  override readonly name: string = "ConfigError";

  static override [Symbol.hasInstance](value: unknown): boolean {
    return isNamed(value, "ConfigError");
  }
}

/** A `ConfigError` about one key, to which the loader adds the file and line. */
export class OptionError extends ConfigError {
  /** Keys from the plugin's `config` down to the one at fault. */
  readonly path: readonly (string | number)[];

  constructor(path: readonly (string | number)[], message: string) {
    super(message);
    this.path = path;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return isNamed(value, "ConfigError") && "path" in (value as Error);
  }
}

export function messageOf(error: unknown): string {
  // When a host has several addresses, Node's error has no message but one error for each.
  if (error instanceof AggregateError && !error.message)
    return error.errors.map(messageOf).join(", ");
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or SQLite error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** An error on its way to another process. */
export interface PortableError {
  readonly message: string;
  readonly config: boolean;
}

export function portableError(error: unknown): PortableError {
  return { message: messageOf(error), config: error instanceof ConfigError };
}

export function errorOf({ message, config }: PortableError): Error {
  return config ? new ConfigError(message) : new Error(message);
}
