/** Each robot's URDF, for its state publisher and so for RViz. */
import type { Robot } from "../file/schema.js";
import { bodyOf, colorOf, numbers, type Part, ROOT_LINK, WHEEL_ROLL } from "./body.js";
import { type Element, element, xmlText } from "./xml.js";

function linkAndJoint(part: Part, robot: Robot): Element[] {
  const { name, shape, centre, role } = part;
  const { kind, ...measures } = shape;
  const sizes = Object.entries(measures).map(([key, value]) => [key, numbers(...[value].flat())]);
  const color = element("color", [], { rgba: colorOf(part, robot.color) });
  const visual = element("visual", [
    element("geometry", [element(kind, [], Object.fromEntries(sizes))]),
    element("material", [color], { name: role }),
  ]);
  const isWheel = role === "wheel";
  const rpy = numbers(isWheel ? WHEEL_ROLL : 0, 0, 0);
  const joint = [
    element("parent", [], { link: ROOT_LINK }),
    element("child", [], { link: name }),
    element("origin", [], { xyz: numbers(...centre), rpy }),
    ...(isWheel ? [element("axis", [], { xyz: "0 0 1" })] : []),
  ];
  return [
    element("link", [visual], { name }),
    element("joint", joint, { name: `${name}_joint`, type: isWheel ? "continuous" : "fixed" }),
  ];
}

export function descriptionOf(robot: Robot): string {
  const parts = bodyOf(robot.model).parts.flatMap((part) => linkAndJoint(part, robot));
  const root = element("link", [], { name: ROOT_LINK });
  return xmlText(element("robot", [root, ...parts], { name: robot.id }));
}
