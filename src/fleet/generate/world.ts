/** The Gazebo Harmonic world. It needs no download: every model is made of plain shapes. */
import type { Robot } from "../file/schema.js";
import { bodyOf, colorOf, inertiaOf, numbers, type Part, ROOT_LINK, WHEEL_ROLL } from "./body.js";
import { type Element, element, fields, xmlText } from "./xml.js";

const ODOMETRY_HZ = 30;

function system(library: string, name: string, settings: readonly Element[] = []): Element {
  const names = { filename: `gz-sim-${library}-system`, name: `gz::sim::systems::${name}` };
  return element("plugin", settings, names);
}

function solid(seen: Element, color: string, friction = 1, felt = seen): Element[] {
  const grip = element("friction", [element("ode", fields({ mu: friction, mu2: friction }))]);
  const material = element("material", fields({ ambient: color, diffuse: color }));
  return [
    element("collision", [element("geometry", [felt]), element("surface", [grip])], {
      name: "collision",
    }),
    element("visual", [element("geometry", [seen]), material], { name: "visual" }),
  ];
}

function link(part: Part, robot: Robot): Element {
  const { name, shape, centre, mass, role } = part;
  const { kind, ...measures } = shape;
  const geometry = "size" in measures ? { size: numbers(...measures.size) } : measures;
  const [ixx, iyy, izz] = inertiaOf(part);
  const moments = fields({ ixx: numbers(ixx), iyy: numbers(iyy), izz: numbers(izz) });
  const seen = element(kind, fields(geometry));
  // A cylinder would touch the floor with one of its edges, and so turn tighter than its odometry.
  const felt = "length" in shape ? element("sphere", fields({ radius: shape.radius })) : seen;
  const content = [
    element("pose", numbers(...centre, role === "wheel" ? WHEEL_ROLL : 0, 0, 0)),
    element("inertial", [element("mass", mass), element("inertia", moments)]),
    ...solid(seen, colorOf(part, robot.color), role === "caster" ? 0 : 1, felt),
  ];
  return element("link", content, { name });
}

function joint({ name, role }: Part): Element {
  const ends = fields({ parent: "base_link", child: name });
  const axis = element("axis", fields({ xyz: "0 0 1" }));
  const type = role === "wheel" ? "revolute" : "fixed";
  return element("joint", role === "wheel" ? [...ends, axis] : ends, {
    name: `${name}_joint`,
    type,
  });
}

function model(robot: Robot): Element {
  const { id, spawn } = robot;
  const { parts, wheelRadius, wheelSeparation } = bodyOf(robot.model);
  const drive = fields({
    left_joint: "wheel_left_joint",
    right_joint: "wheel_right_joint",
    wheel_separation: wheelSeparation,
    wheel_radius: wheelRadius,
    topic: `/${id}/cmd_vel`,
    odom_topic: `/${id}/odom`,
    tf_topic: `/${id}/tf`,
    frame_id: `${id}/odom`,
    child_frame_id: `${id}/${ROOT_LINK}`,
    odom_publish_frequency: ODOMETRY_HZ,
  });
  const wheels = ["left", "right"].map((side) => element("joint_name", `wheel_${side}_joint`));
  const content = [
    element("pose", numbers(spawn.x, spawn.y, 0, 0, 0, spawn.yaw)),
    ...parts.map((part) => link(part, robot)),
    ...parts.filter(({ role }) => role !== "chassis").map(joint),
    system("diff-drive", "DiffDrive", drive),
    system("joint-state-publisher", "JointStatePublisher", [
      element("topic", `/${id}/joint_states`),
      ...wheels,
    ]),
  ];
  return element("model", content, { name: modelName(id) });
}

/** SDFormat keeps `world`, and names between double underscores, for itself. */
function modelName(id: string): string {
  return /^(world|__.*__)$/.test(id) ? `robot-${id}` : id;
}

export function worldOf(robots: readonly Robot[], header: string): string {
  const reach = robots.reduce((most, { spawn }) => Math.max(most, Math.hypot(spawn.x, spawn.y)), 0);
  const side = Math.ceil(2 * reach + 100);
  const plane = element("plane", fields({ normal: "0 0 1", size: `${side} ${side}` }));
  const floor = element("link", solid(plane, "0.8 0.8 0.8 1"), { name: "floor" });
  const sun = fields({ pose: "0 0 10 0 0 0", diffuse: "0.9 0.9 0.9 1", direction: "-0.4 0.2 -1" });
  const step = fields({ max_step_size: 0.002, real_time_factor: 1 });
  // No robot's id has a hyphen, so these names are free.
  const content = [
    element("physics", step, { name: "real-time", type: "ignored" }),
    system("physics", "Physics"),
    system("user-commands", "UserCommands"),
    system("scene-broadcaster", "SceneBroadcaster"),
    element("light", sun, { name: "the-sun", type: "directional" }),
    element("model", [element("static", "true"), floor], { name: "the-ground" }),
    ...robots.map(model),
  ];
  const sdf = element("sdf", [element("world", content, { name: "fleet" })], { version: "1.9" });
  return `<?xml version="1.0"?>\n<!-- ${header} -->\n${xmlText(sdf)}`;
}
