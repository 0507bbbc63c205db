/** Turns a machine's definition into boxes and arrows with sizes, for ELK to place. */
import type { ElkExtendedEdge, ElkNode } from "elkjs/lib/elk-api.js";
import type { Chart, ChartState, ChartTransition } from "../../api.js";
import { token } from "../ui/hooks.js";

/** A line under a state's name: an action, an invoked actor, or a transition that stays. */
interface Line {
  readonly text: string;
  readonly transition?: string;
}

export interface StateShape {
  readonly state: ChartState;
  readonly lines: readonly Line[];
}

/** The transitions between one pair of states share an arrow. */
export interface Arrow {
  readonly id: string;
  readonly source: string;
  readonly target: string;
  readonly transitions: ChartTransition[];
}

interface Figure {
  readonly graph: ElkNode;
  /** Parents come first. */
  readonly shapes: readonly StateShape[];
  readonly arrows: readonly Arrow[];
}

/** These follow inspector.css. */
const NAME_HEIGHT = 30;
const LINE_HEIGHT = 15;
const SIDE = 12;

const SPACING = {
  "elk.direction": "DOWN",
  "elk.spacing.nodeNode": "22",
  "elk.spacing.edgeNode": "14",
  "elk.spacing.edgeEdge": "10",
  "elk.spacing.nodeSelfLoop": "16",
  "elk.layered.spacing.nodeNodeBetweenLayers": "14",
  "elk.layered.spacing.edgeNodeBetweenLayers": "14",
  "elk.layered.spacing.edgeEdgeBetweenLayers": "8",
  "elk.layered.cycleBreaking.strategy": "DEPTH_FIRST",
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
};

const ruler = document.createElement("canvas").getContext("2d");

function widest(texts: readonly string[], font: string): number {
  if (!ruler) return 0;
  ruler.font = `${font} ${token("sans")}`;
  return Math.ceil(Math.max(0, ...texts.map((text) => ruler.measureText(text).width)));
}

/** The id of the dot that points at a state's first child, and of its arrow. */
export function startOf(state: ChartState): string {
  return `start of ${state.id}`;
}

function linesOf(state: ChartState, { transitions }: Chart): Line[] {
  const listed = (word: string, names: readonly string[]): Line[] =>
    names.length > 0 ? [{ text: `${word} ${names.join(", ")}` }] : [];
  const staying = transitions.filter((t) => t.source === state.id && t.targets.length === 0);
  return [
    ...listed("entry /", state.entry),
    ...listed("invoke", state.invokes),
    ...listed("exit /", state.exit),
    ...staying.map(({ id, label, actions }) => ({
      text: actions.length > 0 ? `${label} / ${actions.join(", ")}` : label,
      transition: id,
    })),
  ];
}

function arrowsOf({ transitions }: Chart): Arrow[] {
  const arrows = new Map<string, Arrow>();
  for (const transition of transitions) {
    for (const target of transition.targets) {
      const id = JSON.stringify([transition.source, target]);
      const arrow = arrows.get(id) ?? { id, source: transition.source, target, transitions: [] };
      arrow.transitions.push(transition);
      arrows.set(id, arrow);
    }
  }
  return [...arrows.values()];
}

function edgeOf({ id, source, target, transitions }: Arrow): ElkExtendedEdge {
  const texts = transitions.map(({ label }) => label);
  const label = {
    text: texts.join(),
    width: widest(texts, "11px") + 12,
    height: texts.length * LINE_HEIGHT + 2,
    layoutOptions: { "elk.edgeLabels.inline": "true" },
  };
  return { id, sources: [source], targets: [target], labels: [label] };
}

function nodeOf(state: ChartState, chart: Chart): ElkNode {
  const texts = linesOf(state, chart).map(({ text }) => text);
  const width =
    Math.max(widest([state.key], "600 13px") + 16, widest(texts, "11px")) + 2 * SIDE + 4;
  const height = NAME_HEIGHT + texts.length * LINE_HEIGHT + (texts.length > 0 ? 4 : 0);
  if (state.states.length === 0) return { id: state.id, width, height };
  const start = startOf(state);
  const dot = { id: start, width: 9, height: 9 };
  const children = state.states.map((child) => nodeOf(child, chart));
  return {
    id: state.id,
    children: state.initial === null ? children : [dot, ...children],
    edges:
      state.initial === null ? [] : [{ id: start, sources: [start], targets: [state.initial] }],
    layoutOptions: {
      ...SPACING,
      "elk.padding": `[top=${height + 6},left=16,bottom=16,right=16]`,
      "elk.nodeSize.constraints": "MINIMUM_SIZE",
      // ELK lays a downward graph out sideways, and does not turn this size with it.
      "elk.nodeSize.minimum": `(${height},${width})`,
    },
  };
}

function shapesOf(state: ChartState, chart: Chart): StateShape[] {
  const inner = state.states.flatMap((child) => shapesOf(child, chart));
  return [{ state, lines: linesOf(state, chart) }, ...inner];
}

export function figureOf(chart: Chart): Figure {
  const arrows = arrowsOf(chart);
  const graph = {
    id: "the sheet",
    layoutOptions: { ...SPACING, "elk.padding": "[top=16,left=16,bottom=16,right=16]" },
    children: [nodeOf(chart.root, chart)],
    edges: arrows.map(edgeOf),
  };
  return { graph, shapes: shapesOf(chart.root, chart), arrows };
}
