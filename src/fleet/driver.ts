import { joinGraph } from "../actors/ros-presence.js";
import type { Runtime } from "../actors/runtime.js";
import type { Config } from "../config/model.js";
import { encoderFor } from "../formats/cdr/encoder.js";
import { openDefinitions } from "../formats/msg/definitions.js";
import type { Publication, RosTransport } from "../protocols/ros/transport.js";
import { USUAL_QOS } from "../record/qos.js";
import type { Robot } from "./file/schema.js";
import { rosTimeOf } from "./mock/motion.js";

const AT_REST = { linear: 0, angular: 0 };

interface DrivePlan {
  readonly robots: readonly Robot[];
  readonly rateHz: number;
  readonly ros: Config["ros"];
  /** Whether the robots take a TwistStamped, in place of a Twist. */
  readonly isStamped: boolean;
}

/** Publishes each robot's pattern on `/<id>/cmd_vel`, while it is on the graph. */
export class Driver {
  published = 0;
  /** Whether the graph has shown a subscriber. A router may have subscribers that it does not show. */
  wasHeard: boolean;
  readonly #plan: DrivePlan;
  readonly #runtime: Runtime;
  readonly #leave: () => Promise<void>;
  readonly #ticker: NodeJS.Timeout;
  readonly #publishers = new Map<Robot, Publication>();
  readonly #encode: (value: unknown) => Uint8Array;
  #transport: RosTransport | undefined;
  #round: Promise<void> | undefined;

  constructor(plan: DrivePlan, runtime: Runtime) {
    const type = `geometry_msgs/msg/${plan.isStamped ? "TwistStamped" : "Twist"}`;
    const schema = openDefinitions([]).schemaFor(type);
    this.#encode = encoderFor(schema);
    this.wasHeard = plan.ros.endpoint.includes("/");
    this.#plan = plan;
    this.#runtime = runtime;
    const presence = { name: "/dc_fleet_drive", purpose: "drive the robots" };
    this.#leave = joinGraph(plan.ros, runtime, presence, (transport) => {
      this.#transport = transport;
      for (const robot of plan.robots) {
        const topic = { name: `/${robot.id}/cmd_vel`, type, typeHash: schema.typeHash };
        this.#publishers.set(robot, transport.advertise(topic, USUAL_QOS));
      }
      transport.ended.addEventListener("abort", () => this.#publishers.clear());
    });
    // A command that a slow link cannot take now is stale later, so that round is left out.
    this.#ticker = setInterval(() => {
      this.#round ??= this.#command(({ drive }) => drive ?? AT_REST).finally(() => {
        this.#round = undefined;
      });
    }, 1000 / plan.rateHz);
  }

  /** A robot keeps its last command, so the last is to stand still. */
  async stop(): Promise<void> {
    clearInterval(this.#ticker);
    await this.#round;
    await this.#command(() => AT_REST);
    await this.#transport?.flush();
    await this.#leave();
  }

  async #command(patternOf: (robot: Robot) => typeof AT_REST): Promise<void> {
    this.wasHeard ||=
      this.#transport
        ?.graph()
        .some(({ kind, name }) => kind === "subscription" && name.endsWith("/cmd_vel")) === true;
    const stamp = rosTimeOf(this.#runtime.clock.wallNs());
    for (const [robot, publisher] of this.#publishers) {
      const { linear, angular } = patternOf(robot);
      const twist = { linear: { x: linear, y: 0, z: 0 }, angular: { x: 0, y: 0, z: angular } };
      const header = { stamp, frame_id: `${robot.id}/base_link` };
      await publisher.publish(this.#encode(this.#plan.isStamped ? { header, twist } : twist));
      this.published++;
    }
  }
}
