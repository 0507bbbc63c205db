/** The sessions of a server's robots. One that has lost its connection is kept for a while. */
import { randomBytes } from "node:crypto";
import {
  type LinkHello,
  type Resume,
  writeLinkWelcome,
} from "../../../protocols/forward/extension.js";
import type { Wire } from "../../../protocols/forward/link-session.js";
import type { Cause } from "./refusals.js";
import { RobotSession, type RobotSessionDeps } from "./robot-session.js";

/** After this, the robot begins its unfinished frames again. */
const KEPT_MS: number = 15 * 60_000;

const HEARTBEAT_MS_MIN = 50;

/** A connection, as a session needs it. */
export interface SessionConnection extends Pick<Wire, "send" | "drop" | "broken"> {
  readonly address: string;
  /** The robot whose token it has shown. */
  readonly enrolled: string | undefined;
  refuse(cause: Cause, reason: string): void;
}

export class RobotSessions {
  readonly #deps: RobotSessionDeps;
  readonly #sessions = new Map<string, RobotSession>();
  readonly #connections = new Map<RobotSession, SessionConnection>();
  /** Each with the timer that ends it. The oldest is first. */
  readonly #detached = new Map<RobotSession, unknown>();
  readonly #ended: (robot: RobotSession) => void;

  constructor(deps: RobotSessionDeps, ended: (robot: RobotSession) => void) {
    this.#deps = deps;
    this.#ended = ended;
  }

  /** Answers a hello. It resumes the session that the hello names, if that is the sender's own. */
  greet(hello: LinkHello, chunk: Uint8Array, connection: SessionConnection): RobotSession {
    const own = this.#ownOf(connection, hello.session);
    const robot = own ?? this.#create(hello, connection.enrolled);
    this.#welcome(robot, connection, own ? hello.received : [], chunk);
    return robot;
  }

  resume({ session, received }: Resume, connection: SessionConnection): RobotSession | undefined {
    const robot = this.#ownOf(connection, session);
    if (robot) this.#welcome(robot, connection, received);
    return robot;
  }

  /** The connection has closed. */
  left(robot: RobotSession, connection: SessionConnection): void {
    const { config, clock } = this.#deps;
    if (this.#connections.get(robot) !== connection) return;
    this.#connections.delete(robot);
    robot.session.detach();
    // The robot may never have learned the id of a session that has carried nothing.
    if (robot.session.received.every((offset) => offset === 0)) {
      robot.session.end("the robot has gone");
      return;
    }
    const expire = (): void => robot.session.end("the robot has been offline for too long");
    this.#detached.set(robot, clock.setTimeout(expire, KEPT_MS));
    const [oldest] = this.#detached.keys();
    if (this.#detached.size > config.max_connections) oldest?.session.end("too many are offline");
  }

  /** Ends the session, and refuses its connection if it has one. */
  refuse(robot: RobotSession, cause: Cause, reason: string): void {
    this.#connections.get(robot)?.refuse(cause, reason);
    robot.session.end(reason);
  }

  endAll(reason: string): void {
    for (const { session } of [...this.#sessions.values()]) session.end(reason);
  }

  #ownOf({ enrolled }: SessionConnection, id = ""): RobotSession | undefined {
    const named = this.#sessions.get(id);
    return (named?.sender.isEnrolled ? named.robot : undefined) === enrolled ? named : undefined;
  }

  #welcome(
    robot: RobotSession,
    connection: SessionConnection,
    received: readonly number[],
    chunk?: Uint8Array,
  ): void {
    const { config, clock } = this.#deps;
    const earlier = this.#connections.get(robot);
    this.#connections.set(robot, connection);
    earlier?.drop("the robot has connected again");
    clock.clearTimeout(this.#detached.get(robot));
    this.#detached.delete(robot);
    robot.address = connection.address;
    const { session } = robot;
    connection.send(writeLinkWelcome(config.max_frame_size, robot.id, session.received, chunk));
    const heartbeatMs = Math.max(robot.heartbeatMs, HEARTBEAT_MS_MIN);
    const wire: Wire = {
      heartbeatMs,
      timeoutMs: Math.max(config.timeout, 4 * heartbeatMs),
      send: (packet) => connection.send(packet),
      drop: (reason) => connection.drop(reason),
      broken: (error) => connection.broken(error),
    };
    session.attach(wire, received);
  }

  #create(hello: LinkHello, enrolled: string | undefined): RobotSession {
    const robot = new RobotSession(randomBytes(9).toString("base64"), hello, enrolled, this.#deps);
    this.#sessions.set(robot.id, robot);
    robot.ended.addEventListener("abort", () => {
      this.#deps.clock.clearTimeout(this.#detached.get(robot));
      this.#detached.delete(robot);
      this.#connections.delete(robot);
      this.#sessions.delete(robot.id);
      this.#ended(robot);
    });
    return robot;
  }
}
