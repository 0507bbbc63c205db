import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** The licence and the notices of the package in a folder, under its name. */
export function licenceIn(dir: string): string {
  const read = (file: string): string => readFileSync(join(dir, file), "utf8");
  const { name, version, license, author } = JSON.parse(read("package.json"));
  const files = readdirSync(dir).sort();
  const texts = files.filter((file) => /^(licen[cs]e|copying|notice)/i.test(file)).map(read);
  if (texts.length === 0) {
    // Some packages have their licence at the end of the README, and some only name it.
    if (!license) throw new Error(`${dir} has no licence`);
    const readme = files
      .filter((file) => /^readme/i.test(file))
      .map(read)
      .join("");
    const [section = ""] = /(?<=^#+ +licen[cs]e *\r?\n).*/ims.exec(readme) ?? [];
    texts.push(
      `Licence: ${license}${author ? `\nAuthor: ${author.name ?? author}` : ""}\n${section}`,
    );
  }
  return `# ${name} ${version}\n\n${texts.join("\n")}`;
}

/** The same for an installed package, for the notice beside a bundle. */
export function licenceOf(name: string): string {
  return licenceIn(join("node_modules", name));
}
