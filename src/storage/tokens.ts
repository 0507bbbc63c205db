/** The robots' tokens, in a folder that only the data folder's owner can read. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { didYouMean } from "../support/did-you-mean.js";
import { ConfigError } from "../support/errors.js";
import { PRIVATE_MODE } from "./disk.js";
import { TOKENS_FOLDER } from "./folder.js";
import { SharedDatabase } from "./shared-database.js";

/** A robot's name is its Records' origin, a label of a metric, and a word on a command line. */
const ROBOT_NAME = /^[\p{L}\p{N}][\p{L}\p{N}_.:@-]{0,127}$/u;

/** A revoked token keeps its key, so that its robot can be told why it is refused. */
const SCHEMA = `
  CREATE TABLE IF NOT EXISTS tokens (
    id TEXT PRIMARY KEY, robot TEXT NOT NULL, key BLOB NOT NULL,
    enrolled_at TEXT NOT NULL, revoked_at TEXT);
  CREATE UNIQUE INDEX IF NOT EXISTS tokens_valid ON tokens (robot) WHERE revoked_at IS NULL`;

export interface StoredToken {
  readonly id: string;
  readonly robot: string;
  readonly key: Buffer;
  readonly revoked_at: string | null;
}

export class TokenStore {
  readonly #dataDir: string;
  readonly #database: SharedDatabase;

  constructor(dataDir: string) {
    const path = join(dataDir, TOKENS_FOLDER, "tokens.sqlite");
    this.#dataDir = dataDir;
    this.#database = new SharedDatabase(dataDir, path, SCHEMA, PRIVATE_MODE);
  }

  /** With `replace`, the robot's earlier token is revoked. `time` is in ISO 8601. */
  async enroll(
    robot: string,
    { id, key }: Pick<StoredToken, "id" | "key">,
    { time, replace }: { time: string; replace?: boolean },
  ): Promise<void> {
    if (!ROBOT_NAME.test(robot)) {
      const rule = "at most 128 letters, digits and _ . : @ -, and starts with a letter or a digit";
      throw new ConfigError(`${JSON.stringify(robot)} is no robot's name, which has ${rule}`);
    }
    await this.#database.create();
    this.#database.transaction(() => {
      if (this.#revoke(robot, time) && !replace) {
        throw new Error(`${robot} has a token already; --replace revokes it and makes another`);
      }
      this.#database.rows("INSERT INTO tokens VALUES (?, ?, ?, ?, NULL)", id, robot, key, time);
    });
  }

  revoke(robot: string, time: string): void {
    if (this.#revoke(robot, time)) return;
    const robots = this.robots();
    if (robots.has(robot)) throw new Error(`the token of ${robot} is revoked already`);
    const where = existsSync(this.#dataDir) ? this.#dataDir : `${this.#dataDir}, which is missing`;
    throw new Error(`${robot} is not enrolled in ${where}${didYouMean(robot, [...robots.keys()])}`);
  }

  find(id: string): StoredToken | undefined {
    return this.#database.rows<StoredToken>("SELECT * FROM tokens WHERE id = ?", id)[0];
  }

  validIds(): Set<string> {
    const rows = this.#database.rows<StoredToken>("SELECT id FROM tokens WHERE revoked_at IS NULL");
    return new Set(rows.map(({ id }) => id));
  }

  /** Each robot that was ever enrolled, and whether it has a valid token. */
  robots(): Map<string, boolean> {
    const rows = this.#database.rows<{ robot: string; valid: number }>(
      "SELECT robot, max(revoked_at IS NULL) AS valid FROM tokens GROUP BY robot",
    );
    return new Map(rows.map(({ robot, valid }) => [robot, valid === 1]));
  }

  /** Changes when another process has enrolled or revoked a robot. */
  version(): string {
    return this.#database.version();
  }

  close(): void {
    this.#database.close();
  }

  #revoke(robot: string, time: string): boolean {
    const sql =
      "UPDATE tokens SET revoked_at = ? WHERE robot = ? AND revoked_at IS NULL RETURNING id";
    return this.#database.rows(sql, time, robot).length > 0;
  }
}
