/** On a server: the robots that have a link, each with its sessions and its latest health. */
import type { RobotPeer } from "../../plugins/api/link.js";
import { isoTime } from "../../record/alert.js";
import type { Health, HealthReport } from "../../record/health.js";
import type { Runtime } from "../runtime.js";

/** Senders without a token choose their names, so the list is bounded. */
const ROBOTS_MAX = 20_000;

/** A machine no longer counts when it has missed this many reports. */
const REPORTS_MISSED_MAX = 3;

/** The last report of an engine that has stopped can arrive this long after its successor's first. */
const OVERLAP_MS = 2000;

/** One start of one engine. */
interface Machine {
  peer: RobotPeer;
  readonly firstMs: number;
  lastMs: number;
  intervalMs: number;
}

interface LinkedRobot {
  readonly peers: Set<RobotPeer>;
  /** By engine, the oldest first. */
  readonly machines: Map<string, Machine>;
  health?: Health;
}

/** Two engines on one robot share its name too, but not its token or its topics. */
function areClones(a: Machine, b: Machine): boolean {
  const overlapMs = Math.min(a.lastMs, b.lastMs) - Math.max(a.firstMs, b.firstMs);
  const isShared = (topic: string): boolean =>
    !topic.startsWith("/dc/") && b.peer.topics.has(topic);
  const haveToken = a.peer.sender.isEnrolled && b.peer.sender.isEnrolled;
  return overlapMs >= OVERLAP_MS && (haveToken || [...a.peer.topics].some(isShared));
}

export interface Reported {
  readonly health: Health;
  /** Whether it is the robot's health now. Of several machines, the oldest speaks for the robot. */
  readonly isKept: boolean;
  /** The addresses of the machines that send as the robot at once. Empty where there is just one. */
  readonly clones: readonly string[];
  /** Whether the machine has reported for long enough that a clone would have been noticed. */
  readonly isSettled: boolean;
}

export class LinkedRobots {
  readonly #robots = new Map<string, LinkedRobot>();
  readonly #runtime: Runtime;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get isEmpty(): boolean {
    return this.#robots.size === 0;
  }

  has(robot: string): boolean {
    return this.#robots.has(robot);
  }

  /** The latest of each robot that has reported since the start. */
  health(): Health[] {
    return [...this.#robots.values()].flatMap(({ health }) => health ?? []);
  }

  /** The robot's sessions that have a connection. */
  peersOf(robot: string): RobotPeer[] {
    return [...(this.#robots.get(robot)?.peers ?? [])].filter((peer) => peer.isAttached);
  }

  add(peer: RobotPeer): void {
    if (!this.#robots.has(peer.robot)) {
      if (this.#robots.size >= ROBOTS_MAX) this.#forgetOne();
      this.#robots.set(peer.robot, { peers: new Set(), machines: new Map() });
    }
    const { peers } = this.#robots.get(peer.robot) as LinkedRobot;
    peers.add(peer);
    peer.ended.addEventListener("abort", () => peers.delete(peer));
  }

  report(peer: RobotPeer, report: HealthReport): Reported {
    const { clock } = this.#runtime;
    const nowMs = clock.monotonicMs();
    const robot = this.#robots.get(peer.robot) as LinkedRobot;
    const { machines } = robot;
    const intervalMs = Math.max(report.interval_s * 1000, OVERLAP_MS);
    for (const [engine, machine] of machines) {
      if (nowMs - machine.lastMs > REPORTS_MISSED_MAX * machine.intervalMs) machines.delete(engine);
    }
    const own = machines.get(peer.sender.engine) ?? { peer, firstMs: nowMs, lastMs: 0, intervalMs };
    machines.set(peer.sender.engine, Object.assign(own, { peer, lastMs: nowMs, intervalMs }));
    const alike = [...machines.values()].filter((other) => other === own || areClones(own, other));
    const health: Health = {
      robot_id: peer.robot,
      received_at: isoTime(clock.wallNs()),
      address: peer.address,
      machines: alike.length,
      ...report,
    };
    const isKept = alike.find((machine) => machine.peer.isAttached) === own;
    if (isKept) robot.health = health;
    peer.sender.reportsPose = report.pose !== null;
    peer.sender.rules = report.rules;
    return {
      health,
      isKept,
      clones: alike.length > 1 ? alike.map((machine) => machine.peer.address) : [],
      isSettled: machines.size === 1 && nowMs - own.firstMs >= REPORTS_MISSED_MAX * intervalMs,
    };
  }

  #forgetOne(): void {
    for (const [name, { peers }] of this.#robots) {
      if (peers.size === 0 && this.#robots.delete(name)) return;
    }
  }
}
