/**
 * Writes src/formats/msg/bundled-packages.ts from the packages' own repositories.
 *
 *   tsx scripts/bundle-definitions.ts DIR
 *
 * DIR holds a clone of each repository below, under its name, with a local branch for each release.
 * Only the types and names of fields are taken.
 */
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { declarationsOf, lineOf, linesOf, partsOf } from "../src/formats/msg/syntax.js";

const RELEASES: readonly string[] = ["foxy", "galactic", "humble", "iron", "jazzy", "kilted"];

/** `latest` is the branch of the releases that have none of their own. */
const ORIGINS: readonly { repository: string; packages: string[]; latest: string }[] = [
  {
    repository: "ros-navigation/navigation2",
    packages: ["nav2_msgs", "dwb_msgs", "nav_2d_msgs"],
    latest: "main",
  },
  { repository: "ros-planning/navigation_msgs", packages: ["map_msgs"], latest: "rolling" },
  { repository: "ros/bond_core", packages: ["bond"], latest: "ros2" },
  { repository: "ros-controls/control_msgs", packages: ["control_msgs"], latest: "master" },
  {
    repository: "ros-controls/ros2_control",
    packages: ["controller_manager_msgs"],
    latest: "master",
  },
  { repository: "ros-drivers/ackermann_msgs", packages: ["ackermann_msgs"], latest: "ros2" },
  { repository: "ros-drivers/velodyne", packages: ["velodyne_msgs"], latest: "ros2" },
  { repository: "ros-simulation/gazebo_ros_pkgs", packages: ["gazebo_msgs"], latest: "ros2" },
  {
    repository: "ros2/common_interfaces",
    packages: ["nav_msgs", "geometry_msgs", "std_srvs"],
    latest: "rolling",
  },
  { repository: "ros2/rosbag2", packages: ["rosbag2_interfaces"], latest: "rolling" },
];

const [clones = "."] = process.argv.slice(2);

/** By file, and then by its text: the releases that have that text. */
const files = new Map<string, Map<string, string[]>>();
const credits: string[] = [];

function fieldsOf(file: string, text: string): string {
  const parts = partsOf(text).map((part) => declarationsOf(file, linesOf(part)).map(lineOf));
  return parts.map((lines) => lines.join(";")).join(";---;");
}

for (const { repository, packages, latest } of ORIGINS) {
  const clone = join(clones, repository.split("/")[1] as string);
  const git = (...args: string[]): string => execFileSync("git", ["-C", clone, ...args]).toString();
  const branches = git("for-each-ref", "--format=%(refname:short)", "refs/heads").split("\n");
  for (const release of RELEASES) {
    const branch = [release, `${release}-devel`].find((name) => branches.includes(name)) ?? latest;
    const paths = git("ls-tree", "-r", "--name-only", branch).split("\n");
    for (const name of packages) {
      const manifest = paths.find((path) => `/${name}/${path}`.endsWith(`/${name}/package.xml`));
      if (!manifest) continue;
      const root = manifest.replace(/package\.xml$/, "");
      const licence = /<license[^>]*>([^<]+)/.exec(git("show", `${branch}:${manifest}`))?.[1];
      if (release === RELEASES.at(-1)) credits.push(`${name}: ${repository}, ${licence}`);
      for (const path of paths.filter((one) => one.startsWith(root))) {
        const file = `${name}/${path.slice(root.length)}`;
        if (!/^\w+\/(msg|srv|action)\/\w+\.\1$/.test(file)) continue;
        if (existsSync(`node_modules/@foxglove/rosmsg-msgs-common/msgdefs/ros2jazzy/${file}`))
          continue;
        const text = fieldsOf(file, git("show", `${branch}:${path}`));
        const versions = files.get(file) ?? new Map<string, string[]>();
        files.set(file, versions.set(text, [...(versions.get(text) ?? []), release]));
      }
    }
  }
}

const rows = [...files].flatMap(([file, versions]) =>
  Array.from(versions, ([text, releases]) => {
    const named = versions.size === 1 ? "*" : releases.join();
    return `${file}|${named}|${text}`;
  }),
);

writeFileSync(
  "src/formats/msg/bundled-packages.ts",
  `/**
 * Written by scripts/bundle-definitions.ts. It holds the types and names of the fields of these
 * packages, each given with its repository on GitHub and the licence that it states:
 *
${credits.map((credit) => ` * - ${credit}`).join("\n")}
 */

/** A row is a file, the releases that have this version of it, and its lines. */
export const BUNDLED_PACKAGES: string = \`
${rows.sort().join("\n")}
\`;
`,
);
