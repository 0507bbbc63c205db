/** The RViz layout: a group of displays for each robot. */
import type { Robot } from "../file/schema.js";

const PLUGINS = "rviz_default_plugins";

function display(kind: string, name: string, settings: object = {}): object {
  return { Class: `${PLUGINS}/${kind}`, Name: name, Enabled: true, ...settings };
}

function groupOf({ id, color, odom_topic }: Robot): object {
  const channels = color.split(" ", 3).map((share) => Math.round(Number(share) * 255));
  const body = display("RobotModel", "Body", {
    "Description Source": "Topic",
    "Description Topic": {
      Value: `/${id}/robot_description`,
      "Durability Policy": "Transient Local",
    },
    "TF Prefix": id,
  });
  const trail = display("Odometry", "Trail", {
    Topic: { Value: odom_topic, "Reliability Policy": "Best Effort" },
    Keep: 100,
    Covariance: { Value: false },
    Shape: {
      Value: "Arrow",
      Color: channels.join("; "),
      "Shaft Length": 0.06,
      "Shaft Radius": 0.01,
      "Head Length": 0.03,
      "Head Radius": 0.02,
    },
  });
  return { Class: "rviz_common/Group", Name: id, Enabled: true, Displays: [body, trail] };
}

export function layoutOf(robots: readonly Robot[]): object {
  const mean = (axis: "x" | "y"): number =>
    Number(
      (robots.reduce((sum, { spawn }) => sum + spawn[axis], 0) / (robots.length || 1)).toFixed(2),
    );
  const view = {
    Class: `${PLUGINS}/Orbit`,
    Name: "Current View",
    Distance: 8,
    Pitch: 0.9,
    Yaw: 3.14,
    "Focal Point": { X: mean("x"), Y: mean("y"), Z: 0 },
  };
  return {
    Panels: [{ Class: "rviz_common/Displays", Name: "Displays" }],
    "Visualization Manager": {
      Class: "",
      Name: "root",
      Enabled: true,
      "Global Options": { "Fixed Frame": "map", "Frame Rate": 30 },
      Displays: [
        display("Grid", "Grid", { "Plane Cell Count": 20 }),
        display("TF", "Frames", { Enabled: false }),
        ...robots.map(groupOf),
      ],
      Tools: [{ Class: `${PLUGINS}/MoveCamera` }, { Class: `${PLUGINS}/Select` }],
      Views: { Current: view },
    },
  };
}
