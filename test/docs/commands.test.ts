import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cliProgram } from "../support/program.js";
import { examplesIn, pageAt, pages, root } from "./pages.js";

const program = await cliProgram();

function everyCommand(command) {
  return [command, ...command.commands.flatMap(everyCommand)];
}

function pathOf(command) {
  return command.parent === program
    ? command.name()
    : `${pathOf(command.parent)} ${command.name()}`;
}

const leaves = everyCommand(program).filter(({ commands }) => commands.length === 0);
for (const command of leaves) command.action(() => undefined);
for (const command of everyCommand(program)) {
  command.exitOverride().configureOutput({ writeOut: () => undefined, writeErr: () => undefined });
}

/** A shell's words, up to a pipe, a redirection or a comment. */
function wordsOf(line: string) {
  const words = line.match(/"[^"]*"|'[^']*'|\S+/g) ?? [];
  const end = words.findIndex((word) => /^[|>#&]/.test(word));
  return words.slice(0, end < 0 ? undefined : end).map((word) => word.replace(/^["']|["']$/g, ""));
}

const lines = examplesIn("sh").flatMap(({ place, code }) =>
  [...code.replaceAll("\\\n", " ").matchAll(/(?<=^|\s)dc-engine (?=(.+))/gm)].map(([, line]) => ({
    place,
    words: wordsOf(line),
  })),
);

test.each(lines)("the CLI takes $words at $place", ({ words }) => {
  expect(() => program.parse(words, { from: "user" })).not.toThrow();
});

/** What in a mention, which may have placeholders and lack arguments, the CLI does not know. */
function unknownIn(mention: string) {
  const words = wordsOf(mention.replace(/[[\]]|\\\|/g, ""));
  let command = program;
  while (command.commands.length > 0 && /^[a-z]/.test(words[0] ?? "")) {
    const name = words.shift();
    command = command.commands.find((child) => child.name() === name);
    if (!command) return [name];
  }
  const flags = ["--help", "--version", ...command.options.flatMap((one) => [one.long, one.short])];
  return words.filter((word) => word.startsWith("--") && !flags.includes(word));
}

const spansOf = (text: string) => [...text.matchAll(/`([^`]+)`/g)].map(([, span]) => span);

const tabled = pageAt("docs/commands.md")
  .prose.match(/^\| `.+?` \|/gm)
  .flatMap(spansOf);

test("the commands and flags that sentences and tables mention exist", () => {
  const mentions = pages
    .flatMap(({ prose }) => spansOf(prose))
    // PostgreSQL's column comments start with the name too.
    .flatMap((span) => span.match(/^(?:npx )?dc-engine\s(?!field)(.+)/s)?.[1] ?? []);
  expect(mentions.length).toBeGreaterThan(20);
  expect([...mentions, ...tabled].filter((mention) => unknownIn(mention).length > 0)).toEqual([]);
});

test("the page of commands lists every one", () => {
  const isListed = (path: string) => tabled.some((span) => `${span} `.startsWith(`${path} `));
  expect(leaves.map(pathOf).filter((path) => !isListed(path))).toEqual([]);
});

test("the scripts that `npm run` is given exist", () => {
  const { scripts } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const texts = [...pages.map(({ prose }) => prose), ...examplesIn("sh").map(({ code }) => code)];
  const named = texts.flatMap((text) => text.match(/(?<=npm run )[\w:]+/g) ?? []);
  expect(named.filter((name) => !Object.hasOwn(scripts, name))).toEqual([]);
});

test("--help explains every command, argument and flag", () => {
  const bare = everyCommand(program)
    .slice(1)
    .flatMap((command) => [
      ...(command.description() ? [] : [pathOf(command)]),
      ...[...command.registeredArguments, ...command.options]
        .filter(({ description, hidden }) => !description && !hidden)
        .map((part) => `${pathOf(command)} ${part.name()}`),
    ]);
  expect(bare).toEqual([]);
});
