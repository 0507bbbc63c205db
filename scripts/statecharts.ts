/** Draws every machine in src/machines in Mermaid, from the definitions that the inspector shows. */
import { readdirSync } from "node:fs";
import { StateMachine } from "xstate";
import { chartOf } from "../src/actors/inspector/chart.js";
import type { Chart, ChartState, ChartTransition } from "../src/record/trace.js";

const MACHINES = new URL("../src/machines/", import.meta.url);

/** Mermaid takes no dot in an id, and has words of its own, such as `state` and `note`. */
function nameOf(id: string): string {
  return id.replace(/\W/g, "_");
}

/** It ends a label at a colon or a semicolon. */
function textOf({ label, actions }: ChartTransition): string {
  return (actions.length > 0 ? `${label} / ${actions.join(", ")}` : label).replace(/[:;]/g, " ");
}

function statesIn({ type, initial, states }: ChartState): string[] {
  const regions = states.map((state) => {
    const [name, inner] = [nameOf(state.id), statesIn(state)];
    return [
      `state "${state.key}" as ${name}`,
      ...(inner.length > 0 ? [`state ${name} {`, ...inner.map((line) => `  ${line}`), "}"] : []),
      ...(state.type === "final" ? [`${name} --> [*]`] : []),
    ];
  });
  const lines = regions.flatMap((region, index) =>
    type === "parallel" && index > 0 ? ["--", ...region] : region,
  );
  return initial === null ? lines : [...lines, `[*] --> ${nameOf(initial)}`];
}

function nestedIn({ states }: ChartState): string[] {
  return states.flatMap((state) => (state.states.length > 0 ? [state.id, ...nestedIn(state)] : []));
}

export function mermaidOf({ root, transitions }: Chart): string {
  const nested = new Set(nestedIn(root));
  // Mermaid draws only one of a state's arrows to itself, and puts its label over others.
  const inside: string[] = [];
  const labels = new Map<string, string[]>();
  for (const transition of transitions) {
    const { source, targets } = transition;
    const from = source === root.id ? "any_state" : nameOf(source);
    const ends = targets.length > 0 ? targets.map(nameOf) : [from];
    if (ends[0] === from && !nested.has(source)) {
      inside.push(`${from}: ${textOf(transition)}`);
      continue;
    }
    for (const to of ends) {
      const arrow = `${from} --> ${to}`;
      labels.set(arrow, [...(labels.get(arrow) ?? []), textOf(transition)]);
    }
  }
  const arrows = Array.from(labels, ([arrow, texts]) => `${arrow}: ${texts.join("<br>")}`);
  const hasCommon = transitions.some(({ source }) => source === root.id);
  const lines = [...statesIn(root), ...(hasCommon ? ['state "in any state" as any_state'] : [])];
  return ["stateDiagram-v2", ...[...lines, ...inside, ...arrows].map((line) => `  ${line}`)].join(
    "\n",
  );
}

/** The text of docs/reference/statecharts.md, from its title on. */
export async function statechartsPage(): Promise<string> {
  const sections: string[] = [];
  for (const file of readdirSync(MACHINES).sort()) {
    for (const value of Object.values(await import(new URL(file, MACHINES).href))) {
      if (!(value instanceof StateMachine)) continue;
      const { chart } = chartOf(value);
      const source = `[src/machines/${file}](../../src/machines/${file})`;
      sections.push(`## ${chart.id}`, source, `\`\`\`mermaid\n${mermaidOf(chart)}\n\`\`\``);
    }
  }
  const legend =
    "An arrow reads `event [guard] / actions`. `after` is a delay, `always` needs no event, and " +
    "`done` and `error` end what the state has invoked. A line inside a state stays in that state.";
  return `${["# Statecharts", legend, ...sections].join("\n\n")}\n`;
}
