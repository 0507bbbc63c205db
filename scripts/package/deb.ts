/** Makes the Debian package. `debian/` has its scripts and small files. */
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { type Architecture, filesIn, install, run } from "./tools.js";
import { writeDocs } from "./tree.js";

const DEBIAN = "scripts/package/debian";
const DOCS = "usr/share/doc/dc-engine";

/** dpkg wants an address. The builder's own is taken from the variables of Debian's tools. */
const MAINTAINER = `${process.env.DEBFULLNAME || "dc-engine maintainers"} <${process.env.DEBEMAIL || "maintainers@dc-engine.example"}>`;

const COPYRIGHT = `dc-engine
Copyright 2026 The dc-engine authors

It is under the Apache License 2.0: /usr/share/common-licenses/Apache-2.0

The package also has Node.js, SQLite and npm packages, under their own licences:
/${DOCS}/LICENSES.txt
`;

export interface Build {
  /** The folder that `writeProgram` has filled. */
  readonly program: string;
  /** Node's folder. */
  readonly runtime: string;
  readonly architecture: Architecture;
  readonly version: string;
  /** A release is compressed well, and any other build quickly. */
  readonly isRelease: boolean;
}

function controlOf({ architecture, version }: Build, kibibytes: number): string {
  return `Package: dc-engine
Version: ${version}
Architecture: ${architecture}
Maintainer: ${MAINTAINER}
Installed-Size: ${kibibytes}
Depends: adduser, libc6 (>= 2.35), libgcc-s1, libstdc++6 (>= 12)
Suggests: iputils-ping
Section: science
Priority: optional
Description: recorder and shipper of a robot's ROS 2 data
 The service keeps a history of every ROS 2 topic of the computer, and gives
 any minute back as MCAP, Parquet or CSV. It can send chosen topics to
 databases, object stores or a fleet's server. It needs neither ROS nor Node.
`;
}

function changelogOf({ version }: Build): string {
  const date = new Date().toUTCString().replace("GMT", "+0000");
  const entry = "  * CHANGELOG.md has the changes, and the steps of an upgrade.";
  return `dc-engine (${version}) unstable; urgency=medium\n\n${entry}\n\n -- ${MAINTAINER}  ${date}\n`;
}

/** `root` is an empty folder. */
export async function makeDeb(root: string, file: string, build: Build): Promise<void> {
  const write = (path: string, contents: string | Buffer): void => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), contents);
  };
  const copy = (name: string, path: string, mode?: number): void =>
    install(join(DEBIAN, name), join(root, path), mode);
  const gzipped = (text: string | Buffer): Buffer => gzipSync(text, { level: 9 });

  for (const dir of ["usr/bin", "usr/lib"]) mkdirSync(join(root, dir), { recursive: true });
  await run("cp", ["--archive", "--link", build.program, join(root, "usr/lib/dc-engine")]);
  symlinkSync("../lib/dc-engine/bin/dc-engine", join(root, "usr/bin/dc-engine"));
  // A copy that npm has left in /usr/local/bin would come first in the PATH.
  const unit = readFileSync("config/dc-engine.service", "utf8");
  write("lib/systemd/system/dc-engine.service", unit.replaceAll("/usr/bin/env ", "/usr/bin/"));
  install("config/service.yaml", join(root, "etc/dc-engine/robot.yaml"));
  copy("environment", "etc/dc-engine/environment", 0o600);
  copy("sysctl.conf", "usr/lib/sysctl.d/05-dc-engine.conf");
  copy("lintian-overrides", "usr/share/lintian/overrides/dc-engine");
  writeDocs(join(root, DOCS), build.runtime);
  write(`${DOCS}/copyright`, COPYRIGHT);
  write(`${DOCS}/changelog.gz`, gzipped(changelogOf(build)));
  write("usr/share/man/man1/dc-engine.1.gz", gzipped(readFileSync(join(DEBIAN, "dc-engine.1"))));

  const files = filesIn(root);
  const isConfiguration = (path: string): boolean => path.startsWith("etc/");
  const md5Of = (path: string): string =>
    createHash("md5")
      .update(readFileSync(join(root, path)))
      .digest("hex");
  const sums = files
    .filter((path) => !isConfiguration(path))
    .map((path) => `${md5Of(path)}  ${path}\n`);
  const sizes = files.map((path) => Math.ceil(statSync(join(root, path)).size / 1024));
  write(
    "DEBIAN/control",
    controlOf(
      build,
      sizes.reduce((sum, size) => sum + size),
    ),
  );
  write("DEBIAN/md5sums", sums.join(""));
  write(
    "DEBIAN/conffiles",
    files
      .filter(isConfiguration)
      .map((path) => `/${path}\n`)
      .join(""),
  );
  for (const name of ["postinst", "prerm", "postrm"]) copy(name, `DEBIAN/${name}`, 0o755);

  const compression = build.isRelease ? ["-Zxz"] : ["-Zgzip", "-z1"];
  await run("dpkg-deb", ["--root-owner-group", ...compression, "--build", root, file]);
}
