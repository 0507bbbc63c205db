import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { BUNDLED_DISTROS, openDefinitions } from "../../src/formats/msg/definitions.js";
import { serviceHash, typeHash } from "../../src/formats/msg/type-hash.js";
import { codecFor } from "../../src/formats/payload.js";
import { BadRecordError } from "../../src/support/errors.js";
import { scratch } from "../support/files.js";
import { cdr, codecOf, RULE, schemaOf } from "./cdr-support.js";

function folderWith(files, dir = scratch()) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  return dir;
}

const pathsOf = (schema) => codecFor({ encoding: "cdr", schema }).fieldPaths();

describe("schema text", () => {
  const clean = `uint8 gpsFix\nT t\n${RULE}\nMSG: p/T\nuint8 X`;

  test.each([
    ["as it is, with camelCase names", clean],
    ["with a byte order mark and CRLF", `\ufeff${clean.replaceAll("\n", "\r\n")}\r\n`],
    ["with tabs and indentation", clean.replaceAll("uint8 ", "  uint8\t ")],
    ["with comments", `# MSG: p/No\n${clean.replace("Fix", "Fix# a=b")} # ---`],
    ["with constants", `string S = a # b\nint8 lower=-1\n${clean}`],
    ["with defaults", `${clean} 3 # x=y`],
    ["with full type names", clean.replace("T t", "p/msg/T t").replace("p/T", "p/msg/T")],
    ["with the root's name on top", `${RULE}\nMSG: p/Root\n${clean}`],
    ["with a type given twice", `${clean}\n${RULE}\nMSG: p/T\nuint8 X`],
    ["with a faulty type that nothing uses", `${clean}\n${RULE}\nMSG: p/U\n???`],
  ])("is read %s", (_, text) => {
    expect(codecOf(text).json(cdr("0102"))).toBe('{"gpsFix":1,"t":{"X":2}}');
  });

  test("knows Header, time and duration as ROS 1 wrote them", () => {
    const codec = codecOf("Header header\nduration age", { "std_msgs/Header": "time stamp" });
    expect(codec.typeAt(["header", "stamp"]).type).toBe("time");
    expect(codec.typeAt(["age"]).type).toBe("time");
  });

  test.each([
    ["bool a\nfloat64", /line 2 of p\/msg\/Root, "float64", is not of the form/],
    ['uint8 a"]=1;//', /is not of the form/],
    ["bool a\n---\nbool b", /belongs to a service or an action/],
    ["bool a\nint8 a", /repeats the name/],
    ["bool[0] a", /size of 0/],
    ["int8<=3 a", /not a string/],
    [`bool ${"a".repeat(256)}`, /more than 255 characters/],
    ["q/Gone gone", /does not define q\/msg\/Gone, the type of gone in p\/msg\/Root/],
    ["Root[] children", /p\/msg\/Root contains itself/],
  ])("is refused with its fault (%#)", (text, reason) => {
    expect(() => codecOf(text)).toThrow(BadRecordError);
    expect(() => codecOf(text)).toThrow(reason);
  });
});

describe("type hashes", () => {
  test.each([
    ["std_msgs/String", "df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18"],
    ["std_msgs/Empty", "20b625256f32d5dbc0d04fee44f43c41e51c70d3502f84b4a08e7a9c26a96312"],
    ["sensor_msgs/Imu", "7d9a00ff131080897a5ec7e26e315954b8eae3353c3f995c55faf71574000b5b"],
    ["sensor_msgs/JointState", "a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"],
    ["tf2_msgs/TFMessage", "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"],
    ["nav_msgs/Odometry", "3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0"],
    // Computed with rosbags. These have `byte` fields, and bounded sequences.
    ["std_msgs/msg/Byte", "41e1a3345f73fe93ede006da826a6ee274af23dd4653976ff249b0f44e3e798f"],
    [
      "rcl_interfaces/msg/ParameterDescriptor",
      "52175dbfda6c51153101d33d2a9da05743f66f02d5ab2ca9ec4709b46b73d704",
    ],
  ])("the bundled %s has the hash that ROS gives it", (name, hash) => {
    const schema = openDefinitions([]).schemaFor(name);
    expect([schema.typeHash, typeHash(schema)]).toEqual([`RIHS01_${hash}`, `RIHS01_${hash}`]);
  });

  test("a service is hashed with its request, response and event", () => {
    expect(serviceHash("std_srvs/srv/Trigger", "", "bool success\nstring message")).toBe(
      "RIHS01_eeff2cd6fa5ad9d27cdf4dec64818317839b62f212a91e6b5304b634b2062c5f",
    );
  });

  test("char is uint8, byte is not, and constants and defaults do not count", () => {
    const hashOf = (text) => typeHash(schemaOf(text));
    expect(hashOf("int8 K=1\nchar a 5 # c")).toBe(hashOf("uint8 a"));
    const types = ["uint8", "byte", "string", "string<=2", "string<=3", "string[2]", "string[<=2]"];
    expect(new Set(types.map((type) => hashOf(`${type} a`))).size).toBe(types.length);
  });
});

describe("definitions", () => {
  test("a folder's type is assembled with its siblings and with bundled types", () => {
    const dir = folderWith({
      "acme/msg/Arm.msg": "\ufeffstd_msgs/Header header\r\nJoint[] joints",
      "acme/msg/Joint.msg": "float64 angle",
    });
    const schema = openDefinitions([dir]).schemaFor("acme/Arm");
    expect(schema.name).toBe("acme/msg/Arm");
    expect(schema.text).toMatch(
      /^std_msgs\/Header header\nJoint\[\] joints\n={80}\nMSG: std_msgs\//,
    );
    expect(pathsOf(schema)).toEqual(expect.arrayContaining(["header.stamp.sec", "joints.angle"]));
  });

  test("the first folder wins, also over the bundle, and every version is a candidate", () => {
    const dirs = ["a", "b"].map((name) => folderWith({ "std_msgs/msg/Bool.msg": `bool ${name}` }));
    const definitions = openDefinitions(dirs);
    expect(pathsOf(definitions.schemaFor("std_msgs/msg/Bool"))).toEqual(["a"]);
    const candidates = definitions.candidatesFor("std_msgs/msg/Bool");
    expect(candidates.map(pathsOf)).toEqual([["a"], ["b"], ["data"]]);
  });

  test("a distribution picks its version of a type that changed", () => {
    const definitions = openDefinitions([]);
    const hasVariance = (schema) => pathsOf(schema).includes("variance");
    expect(hasVariance(definitions.schemaFor("sensor_msgs/Range", "Humble"))).toBe(false);
    expect(hasVariance(definitions.schemaFor("sensor_msgs/Range", "kilted"))).toBe(true);
    expect(definitions.candidatesFor("sensor_msgs/Range").map(hasVariance)).toEqual([true, false]);
  });

  test.each(BUNDLED_DISTROS)("every type bundled for %s can be used", (distro) => {
    const root = `node_modules/@foxglove/rosmsg-msgs-common/msgdefs/ros2${distro}`;
    const files = readdirSync(root, { recursive: true }).filter((file) => file.endsWith(".msg"));
    expect(files.length).toBeGreaterThan(100);
    for (const name of files.map((file) => file.slice(0, -".msg".length))) {
      expect(openDefinitions([]).schemaFor(name, distro).name).toBe(name);
    }
  });

  test("a missing type is named, with who needs it and where it was sought", () => {
    const dir = folderWith({ "acme/msg/Arm.msg": "other/Tool tool" });
    const absent = join(dir, "absent");
    const definitions = openDefinitions([dir, absent]);
    expect(definitions.missingDirs).toEqual([absent]);
    expect(definitions.candidatesFor("acme/Arm")).toEqual([]);
    expect(() => definitions.schemaFor("acme/Arm")).toThrow(
      `no definition of other/msg/Tool, which acme/msg/Arm needs (searched: ${dir}, ${absent}, the bundled`,
    );
  });

  test("a faulty file is named with its line, and is read again once mended", () => {
    const dir = folderWith({ "acme/msg/Arm.msg": "\nfloat64" });
    const definitions = openDefinitions([dir]);
    expect(() => definitions.schemaFor("acme/Arm")).toThrow(`line 2 of ${dir}/acme/msg/Arm.msg`);
    folderWith({ "acme/msg/Arm.msg": "float64 angle" }, dir);
    expect(pathsOf(definitions.schemaFor("acme/Arm"))).toEqual(["angle"]);
  });

  test("files that use each other are refused", () => {
    const dir = folderWith({ "acme/msg/A.msg": "B b", "acme/msg/B.msg": "A a" });
    expect(() => openDefinitions([dir]).schemaFor("acme/A")).toThrow(/contains itself/);
  });

  test.each(["../Out", "../msg/Out", "a/../../msg/Out", "/msg/Out", "Out", "a/msg/Out\0"])(
    "the name %j leads nowhere",
    (name) => {
      const dir = folderWith({ "msg/Out.msg": "bool a", "share/a/msg/In.msg": "../Out out" });
      const definitions = openDefinitions([join(dir, "share")]);
      expect(() => definitions.schemaFor(name)).toThrow(/is not a type name/);
      expect(() => definitions.schemaFor("a/In")).toThrow(/is not of the form/);
    },
  );
});
