// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are the variables of a file
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfigFile } from "../../src/load-config.js";
import { ConfigError } from "../../src/support/errors.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";

const ENTRY = "destinations:\n  - id: db\n    kind: postgres\n    inputs: [/a]\n    config:";
const DC = `dc_bridge:\n  ros__parameters:\n    destinations: [db]\n    db:`;
const DC_KEYS = ["type: postgres", "inputs: [/a]", "user: u", "database: d", "table: t"];

const ofDestination = ({ destinations }) => destinations[0].config.password;
const ofFleet = ({ ruleEngine }) => ruleEngine.postgres.password;

/** Where a password can stand, and how to read it back. */
const FORMS = {
  flow: [(text) => `${ENTRY} { password: ${text}, user: u }\n`, ofDestination],
  "flow, last": [(text) => `${ENTRY} {user: u, password: ${text}}\n`, ofDestination],
  block: [(text) => `${ENTRY}\n      password: ${text}\n      user: u\n`, ofDestination],
  fleet: [(text) => `robots: [{ id: a }]\npostgres: { password: ${text}, user: u }\n`, ofFleet],
  "DC, flow": [(text) => `${DC} { password: ${text}, ${DC_KEYS.join(", ")} }\n`, ofDestination],
  "DC, block": [
    (text) => `${DC}\n      ${[`password: ${text}`, ...DC_KEYS].join("\n      ")}\n`,
    ofDestination,
  ],
};

const MARKS = [..."!\"#%&'()*+,-./:;<=>?@[\\]^_`{|}~"];
const PASSWORDS = [
  ...MARKS.flatMap((mark) => [
    `${mark}Zq1Xv2`,
    `Zq1${mark}Xv2`,
    `Zq1 ${mark}Xv2`,
    `Zq1${mark} Xv2`,
    `Zq1Xv2${mark}`,
  ]),
  ...[
    "Zq1,Xv2: Zq3",
    "{Zq1}",
    "{Zq1,Xv2}",
    "[Zq1]",
    "&Zq1 Xv2",
    "! Zq1",
    "!Zq1!Xv2",
    "|",
    "007",
    "1e3",
    "0x1F",
    "True",
  ],
];

function saved(text, dir = scratch()) {
  const file = join(dir, "c.yaml");
  writeFileSync(file, text);
  return file;
}

test.each(Object.keys(FORMS))(
  "%s: an unquoted password is read whole, or refused unseen",
  async (form) => {
    const [textOf, passwordOf] = FORMS[form];
    const wrong = [];
    const dir = scratch();
    for (const password of PASSWORDS) {
      const said = [];
      const outcome = await loadConfigFile(saved(textOf(password), dir), {
        warn: (text) => said.push(text),
      }).then(passwordOf, (error) => error);
      const isRefused =
        outcome instanceof ConfigError && /c\.yaml:\d+:\d+: .*quotes/.test(outcome.message);
      const shown = [...said, outcome?.message].join().replaceAll(/\S*c\.yaml/g, "");
      if (!(isRefused || outcome === password) || /Zq|Xv/.test(shown))
        wrong.push([password, outcome?.message ?? outcome]);
      const quoted = `'${password.replaceAll("'", "''")}'`;
      expect(passwordOf(await loadConfigFile(saved(textOf(quoted), dir)))).toBe(password);
    }
    expect(wrong).toEqual([]);
  },
);

test.each([
  ["{ url: postgres://u:Zq1,Xv2@host/db }", "5:20: inside { }, a comma ends this value"],
  ["{ url: postgres://u:Zq1,Xv2: a@host/db }", "5:20: inside { }, a comma ends this value"],
  ["\n      url: postgres://u:12 #Xv2@host/db", "6:12: YAML reads # as the start of a comment"],
  ['{ url: "postgres://u:Zq1/Xv2@host/db" }', "not a URL like"],
  ['{ url: "postgres://u:Zq1${Xv2}@host/db" }', "that one is not set"],
  ['{ user: u, password: "Zq1${Xv2}" }', "that one is not set"],
  ['{ user: u, password: "${DC_TEST_UNSET}" }', "variable DC_TEST_UNSET is not set"],
  ['{ user: u, password: "Zq1\\Xv2" }', "put the value in single quotes"],
  ['{ user: "u", password:Zq1 }', "this key has no value"],
  ["{ user: u, password:Zq1 }", "what follows this value's comma is no key and value"],
  ["\n      password: {Zq1\n      user: u", "6:17: Flow map"],
])("config: %s", async (config, message) => {
  const error = await loadConfigFile(saved(`${ENTRY} ${config}\n`)).catch((error) => error);
  expect(error.message).toContain(message);
  expect(error.message.replace(/\S*c\.yaml/g, "")).not.toMatch(/Zq|Xv/);
});

test("a comment, an anchor in use and a merge leave a password whole", async () => {
  const entry = (id, config) =>
    `  - { id: ${id}, kind: postgres, inputs: [/a], config: ${config} }\n`;
  const text = `${ENTRY} &login\n      user: u\n      password: &word 007 # a comment\n${entry("b", "{ user: u, password: *word }")}${entry("c", "{ <<: *login }")}`;
  const { destinations } = await loadConfigFile(saved(text));
  expect(destinations.map(({ config }) => config.password)).toEqual(["007", "007", "007"]);
});

test("validate --json names the place, and no part of the password", async () => {
  const file = saved(FORMS.flow[0]("Zq1,Xv2"));
  expect(await cli(["validate", file, "--json"])).toMatchObject({
    code: 2,
    stdout: "",
    stderr: `dc-engine: ${file}:5:25: inside { }, a comma ends this value: put the value in quotes\n`,
  });
});
