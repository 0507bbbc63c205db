/** On a server: keeps what the robots report in the fleet store, and tells them what operators do. */
import type { Config } from "../../config/model.js";
import type { RobotPeer } from "../../plugins/api/link.js";
import { nanosOf } from "../../record/alert.js";
import { DUPLICATE_ROBOT, type Health } from "../../record/health.js";
import type {
  AlertChange,
  FleetStore,
  Heartbeat,
  OwedAction,
  RemoteAlert,
} from "../../storage/alerts/types.js";
import { OutageLog } from "../../support/outage-log.js";
import { askingPeer } from "../requests.js";
import type { Runtime } from "../runtime.js";
import type { LinkedRobots, Reported } from "./linked-robots.js";

export class FleetSync {
  readonly #config: Config;
  readonly #runtime: Runtime;
  readonly #robots: LinkedRobots;
  readonly #outage: OutageLog;
  readonly #models: ReadonlyMap<string, string | undefined>;
  /** By robot: the latest health that the store does not have yet. */
  readonly #unsaved = new Map<string, Health>();
  /** By robot: what is to become of its `duplicate_robot` Alert. */
  readonly #changes = new Map<string, AlertChange>();
  /** By robot: whether it is cloned. One that is absent may have an Alert from an earlier run. */
  readonly #isCloned = new Map<string, boolean>();
  /** The actions that are on their way to each session. */
  readonly #asked = new WeakMap<RobotPeer, Set<string>>();
  #store: Promise<FleetStore> | undefined;

  constructor(config: Config, runtime: Runtime, robots: LinkedRobots) {
    this.#config = config;
    this.#runtime = runtime;
    this.#robots = robots;
    this.#outage = new OutageLog(runtime.log, runtime.clock, "keep up the robots' state");
    this.#models = new Map(config.ruleEngine?.robots.map(({ id, model }) => [id, model]));
  }

  /** Without Rules of its own, an engine has nothing that publishes a store's transitions. */
  get keepsAlerts(): boolean {
    return this.#config.ruleEngine?.publishes ?? false;
  }

  /** A server that no dc-engine connects to never opens it. */
  store(): Promise<FleetStore> {
    const { shipper, ruleEngine, resolvePath } = this.#config;
    const servers = { postgres: ruleEngine?.postgres, resolvePath, clock: this.#runtime.clock };
    this.#store ??= import("../../plugins/fleet-store.js")
      .then(({ openFleetStore }) => openFleetStore({ ...servers, dataDir: shipper.data_dir }))
      .catch((error) => {
        this.#store = undefined;
        throw error;
      });
    return this.#store;
  }

  note({ health, isKept, clones, isSettled }: Reported): void {
    const { robot_id: robot } = health;
    if (isKept) this.#unsaved.set(robot, health);
    const isCloned = clones.length > 0;
    const wasCloned = this.#isCloned.get(robot);
    if (isCloned === wasCloned || !(isCloned || isSettled)) return;
    this.#isCloned.set(robot, isCloned);
    const message = `${clones.length} machines send as ${robot} at once, from ${clones.join(" and ")}`;
    const { log } = this.#runtime;
    if (isCloned) log.error({ robot }, `${message}; give each clone a token or origin of its own`);
    else if (wasCloned) log.info({ robot }, `only one machine sends as ${robot} now`);
    if (!this.keepsAlerts) return;
    const change = { robot, type: DUPLICATE_ROBOT, time: nanosOf(health.received_at) };
    const action = isCloned ? "open" : "recover";
    this.#changes.set(robot, { ...change, action, message, timing: "current" });
  }

  async join(peer: RobotPeer, alerts: readonly RemoteAlert[]): Promise<boolean> {
    if (!this.keepsAlerts) return false;
    const own = alerts.map((alert) =>
      peer.sender.isEnrolled ? { ...alert, robot_id: peer.robot } : alert,
    );
    if (own.length > 0) await (await this.store()).joinAlerts(peer.robot, own);
    return true;
  }

  /** A capture's File, where the Alert has one, is left in place. */
  async linkFile(alertId: number, path: string): Promise<void> {
    const store = await this.store();
    if ((await store.alert(alertId))?.file === null) await store.linkFile(alertId, path);
  }

  /** One round of the work. What fails is done in a later round. */
  async sync(): Promise<void> {
    if (this.#robots.isEmpty) return;
    try {
      const store = await this.store();
      await this.#saveHealth(store);
      await this.#saveChanges(store);
      if (this.keepsAlerts) for (const owed of await store.owedActions()) this.#tell(store, owed);
      this.#outage.worked();
    } catch (error) {
      this.#outage.failed(error);
    }
  }

  async close(): Promise<void> {
    const store = this.#store;
    this.#store = undefined;
    await (await store?.catch(() => undefined))?.close();
  }

  async #saveHealth(store: FleetStore): Promise<void> {
    const reports = [...this.#unsaved.values()];
    if (reports.length === 0) return;
    const beats = reports.map(({ robot_id: robot, received_at, pose }): Heartbeat => {
      const place = pose && { position: pose, speed: pose.speed };
      return { robot, model: this.#models.get(robot), time: nanosOf(received_at), ...place };
    });
    await store.saveHealth(reports, beats, this.#runtime.clock.wallNs());
    for (const health of reports) {
      if (this.#unsaved.get(health.robot_id) === health) this.#unsaved.delete(health.robot_id);
    }
  }

  async #saveChanges(store: FleetStore): Promise<void> {
    const changes = [...this.#changes.values()];
    await store.apply(changes);
    for (const change of changes) {
      if (this.#changes.get(change.robot) === change) this.#changes.delete(change.robot);
    }
  }

  #tell(store: FleetStore, owed: OwedAction): void {
    const { sender, ...change } = owed;
    const key = `${change.id} ${change.created_at} ${change.action}`;
    for (const peer of this.#robots.peersOf(sender)) {
      const asked = this.#asked.get(peer) ?? new Set();
      this.#asked.set(peer, asked);
      if (asked.has(key)) continue;
      asked.add(key);
      askingPeer<"robot">(peer)("changeAlert", change)
        .then(() => store.settleAction(owed))
        .catch((error) => peer.ended.aborted || this.#outage.failed(error))
        .finally(() => asked.delete(key));
    }
  }
}
