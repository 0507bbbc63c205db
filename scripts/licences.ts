import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** The licence of an installed package, under its name, for the notice beside a bundle. */
export function licenceOf(name: string): string {
  const dir = join("node_modules", name);
  const file = readdirSync(dir).find((entry) => /^licen[cs]e/i.test(entry)) ?? "LICENSE";
  return `# ${name}\n\n${readFileSync(join(dir, file), "utf8")}`;
}
