/** Where the text of a `.msg`, `.srv` or `.action` file comes from: a folder, the bundle, or a recording. */
import { type Dirent, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join, resolve } from "node:path";
import { BadRecordError, codeOf, messageOf } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import { BUNDLED_PACKAGES } from "./bundled-packages.js";
import { SCHEMA_LENGTH_MAX } from "./message-type.js";
import { linesOf, partsOf, SECTION_RULE, sectionsOf } from "./syntax.js";

export interface Found {
  /** Names the text in an error. */
  readonly path: string;
  readonly text: string;
}

export interface Provider {
  /** `file` is such as `nav_msgs/msg/Path.msg`. Throws `BadRecordError`. */
  find(file: string): Found | undefined;
}

/** The distributions whose common interfaces are bundled, the newest first. */
export const BUNDLED_DISTROS: readonly string[] = ["jazzy", "iron", "humble", "galactic"];

/** The ROS releases of which anything is bundled, in the order in which they are tried. */
export const RELEASES: readonly string[] = [...BUNDLED_DISTROS, "kilted", "foxy"];

/** Enough for a workspace. It keeps a home folder from being searched for minutes. */
const FOLDERS_MAX = 20_000;

/** colcon's own folders hold copies of definitions, and thousands of other files. */
const SKIPPED_FOLDER = /^(\..*|build|log|node_modules)$/;

const DEFINITION_FOLDER = /^(msg|srv|action)$/;

export function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** Without its byte order mark and with plain line ends, so that any copy gives the same schema. */
function readDefinition(path: string): Found | undefined {
  try {
    const size = statSync(path, { throwIfNoEntry: false })?.size;
    if (size === undefined) return undefined;
    if (size > SCHEMA_LENGTH_MAX) throw new Error(`it is larger than ${SCHEMA_LENGTH_MAX} bytes`);
    const text = linesOf(new TextDecoder().decode(readFileSync(path))).join("\n");
    // A bundled file goes on with the types that it uses, each of which has a file of its own.
    return { path, text: text.split(`\n${SECTION_RULE}\n`)[0] as string };
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw new BadRecordError(`cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Visits `root` and the folders below it, the shallow ones first. False skips what is below one. */
function walk(root: string, visit: (dir: string, names: readonly string[]) => boolean): void {
  const visited = new Set<string>();
  const queue = [root];
  for (const dir of queue) {
    let entries: Dirent[];
    try {
      const real = realpathSync(dir);
      if (visited.has(real) || visited.add(real).size > FOLDERS_MAX) continue;
      entries = readdirSync(dir, { withFileTypes: true });
    } catch {
      // The path is a link to a file or to nothing, or is not ours to read.
      continue;
    }
    const names = entries.map(({ name }) => name);
    if (!visit(dir, names)) continue;
    for (const entry of entries) {
      if (!entry.isFile() && !SKIPPED_FOLDER.test(entry.name)) queue.push(join(dir, entry.name));
    }
  }
}

/** A checkout's folder is often named after its repository or branch, and not after its package. */
function declaredName(dir: string): string | undefined {
  try {
    const manifest = readFileSync(join(dir, "package.xml"), "utf8").replace(/<!--.*?-->/gs, "");
    return /<name>\s*(\w+)\s*<\/name>/.exec(manifest)?.[1];
  } catch {
    return undefined;
  }
}

/** The folders of each package in and below `dir`. Sources come before what is installed from them. */
function findPackages(dir: string): Map<string, string[]> {
  const packages = new Map<string, string[]>();
  const root = DEFINITION_FOLDER.test(basename(resolve(dir))) ? join(dir, "..") : dir;
  walk(root, (path, names) => {
    const declared = names.includes("package.xml") ? declaredName(path) : undefined;
    if (declared || names.some((name) => DEFINITION_FOLDER.test(name))) {
      const name = declared ?? basename(resolve(path));
      packages.set(name, [...(packages.get(name) ?? []), path]);
    }
    return declared === undefined;
  });
  return packages;
}

/** `dir` has `<pkg>/msg/<Type>.msg`, or is a package, a source checkout or a workspace. */
export function folder(dir: string): Provider & { hasPackage(name: string): boolean } {
  let packages: Map<string, string[]> | undefined;
  const rootsOf = (name: string): string[] => {
    packages ??= findPackages(dir);
    return packages.get(name) ?? [];
  };
  return {
    hasPackage: (name) => isDirectory(join(dir, name)) || rootsOf(name).length > 0,
    find(file: string): Found | undefined {
      const [packageName = "", , fileName = ""] = file.split("/");
      let found = readDefinition(join(dir, file));
      for (const root of found ? [] : rootsOf(packageName)) {
        // A package may sort its definitions into further folders, which their names do not show.
        walk(root, (path, names) => {
          if (names.includes(fileName)) found ??= readDefinition(join(path, fileName));
          return !found;
        });
      }
      return found;
    },
  };
}

/** The names of the message types that `folder(dir)` has. */
export function messagesIn(dir: string): string[] {
  const types: string[] = [];
  for (const [packageName, roots] of findPackages(dir)) {
    const add = (_: string, names: readonly string[]): boolean => {
      const files = names.filter((name) => name.endsWith(".msg"));
      types.push(...files.map((name) => `${packageName}/msg/${basename(name, ".msg")}`));
      return true;
    };
    for (const root of roots) walk(join(root, "msg"), add);
  }
  return types;
}

const commonFiles = new Map<string, Found | undefined>();
let commonRoot: string | undefined;

function commonFolder(distro: string): string {
  const manifest = "@foxglove/rosmsg-msgs-common/package.json";
  commonRoot ??= join(dirname(createRequire(import.meta.url).resolve(manifest)), "msgdefs");
  return join(commonRoot, `ros2${distro}`);
}

/** The names of the common message types, in the newest release. */
export function commonMessages(): string[] {
  return messagesIn(commonFolder(BUNDLED_DISTROS[0] as string));
}

/** The npm package's `.msg` files are used, since its parsed definitions write `byte` as `uint8`. */
function commonInterface(distro: string, file: string): Found | undefined {
  const path = join(commonFolder(distro), file);
  const found = commonFiles.get(path) ?? readDefinition(path);
  if (found) commonFiles.set(path, found);
  return found;
}

/** Every service's events start with this type. */
const SERVICE_EVENT_INFO =
  "service_msgs/msg/ServiceEventInfo.msg|*|uint8 event_type;builtin_interfaces/Time stamp;char[16] client_gid;int64 sequence_number";

let packageRows: string[] | undefined;

function bundledPackage(releases: readonly string[], file: string): Found | undefined {
  packageRows ??= [...BUNDLED_PACKAGES.split("\n"), SERVICE_EVENT_INFO];
  const start = `${file}|`;
  const versions = packageRows.filter((row) => row.startsWith(start)).map((row) => row.split("|"));
  for (const release of releases) {
    const text = versions.find(([, having]) => having === "*" || having?.includes(release))?.[2];
    if (text !== undefined)
      return { path: `the bundled ${file}`, text: text.replaceAll(";", "\n") };
  }
  return undefined;
}

/** Gives the version of `distro`, or else the newest. */
export function bundle(distro: string | undefined): Provider {
  const release = distro?.toLowerCase();
  const releases = [...RELEASES.filter((name) => name === release), ...RELEASES];
  const common = (release === "foxy" ? ["galactic", ...releases] : releases).filter((name) =>
    BUNDLED_DISTROS.includes(name),
  );
  return {
    find(file: string): Found | undefined {
      for (const name of common) {
        const found = commonInterface(name, file);
        if (found) return found;
      }
      return bundledPackage(releases, file);
    },
  };
}

/** The types in a recording's text. For an event or feedback, rosbag2 stores the service or action. */
export function recordedSections(rootName: string, text: string): Provider {
  const files = new Map<string, Found>();
  try {
    if (text.length > SCHEMA_LENGTH_MAX) {
      throw new Error(`it is longer than ${SCHEMA_LENGTH_MAX} characters`);
    }
    for (const [name, lines] of sectionsOf(rootName, text)) {
      const section = lines.join("\n");
      // An empty root is followed by a section that is headed with the name of its service.
      if (name === rootName && section.trim() === "") continue;
      const kind = partsOf(section).length > 1 ? /\/(srv|action)\//.exec(name)?.[1] : undefined;
      const file = kind ? `${name.replace(/_[^/]*$/, "")}.${kind}` : `${name}.msg`;
      files.set(file, { path: name, text: section });
    }
  } catch (error) {
    throw new BadRecordError(`cannot use the schema of ${quoted(rootName)}: ${messageOf(error)}`);
  }
  return { find: (file) => files.get(file) };
}
