/** Each ratio against its target, as an SVG: a bar to the right of the line is a target met. */
import {
  LIMIT,
  marginOf,
  type Result,
  ratioOf,
  rounded,
  type Target,
  targetText,
} from "./measure.js";

const WIDTH = 900;
const ROW_HEIGHT = 36;
const TOP = 44;
/** Where the target's line stands. */
const AXIS = 570;
/** The scale is logarithmic, and ends at this many doublings to each side. */
const DOUBLINGS = 2;
const DOUBLING_WIDTH = 70;

/** It has its own background, since a page's theme need not be the one that an image is told. */
const STYLE = `
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d1d9e0; --met: #0969da; --missed: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --grid: #3d444d; --met: #4493f8; --missed: #f0883e }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) } .faint { font-size: 11px; fill: var(--faint) }
.grid { stroke: var(--grid) } .axis { stroke: var(--ink) }
.met { fill: var(--met) } .missed { fill: var(--missed) } text.met, text.missed { font-weight: 600 }
`;

function text(x: number, y: number, content: string, style = "", anchor = "start"): string {
  const escaped = content.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${x}" y="${y}" class="${style}" text-anchor="${anchor}">${escaped}</text>`;
}

function gridLine(doublings: number, bottom: number): string {
  const x = AXIS + doublings * DOUBLING_WIDTH;
  const way = doublings > 0 ? "better" : "worse";
  const label = doublings === 0 ? "target" : `${2 ** Math.abs(doublings)}× ${way}`;
  const style = doublings === 0 ? "axis" : "grid";
  const line = `<line x1="${x}" x2="${x}" y1="${TOP - 8}" y2="${bottom}" class="${style}"/>`;
  return line + text(x, TOP - 16, label, "faint", "middle");
}

/** A peer's figure is in the tables. A limit has no name, so its value stands for it. */
function besideOf({ peer, unit }: Result): string {
  return peer.name === LIMIT ? `a limit of ${rounded(peer.median)} ${unit}` : peer.name;
}

function row(result: Result, target: Target, top: number): string {
  const ratio = ratioOf(result);
  const doublings = Math.log2(marginOf(ratio, target));
  const verdict = doublings >= 0 ? "met" : "missed";
  const width = Math.max(2, Math.round(Math.min(Math.abs(doublings), DOUBLINGS) * DOUBLING_WIDTH));
  const left = verdict === "met" ? AXIS : AXIS - width;
  return [
    text(16, top + 13, result.job),
    text(16, top + 27, `beside ${besideOf(result)}`, "faint"),
    `<rect x="${left}" y="${top + 8}" width="${width}" height="16" class="${verdict}"/>`,
    text(770, top + 21, `${rounded(ratio)}×`, verdict, "end"),
    text(780, top + 21, `${targetText(target)}, ${verdict}`, "faint"),
  ].join("");
}

export function plot(results: readonly Result[]): string {
  const rows = results
    .flatMap((result) => (result.target ? [{ result, target: result.target }] : []))
    .map(({ result, target }, at) => row(result, target, TOP + at * ROW_HEIGHT));
  const bottom = TOP + rows.length * ROW_HEIGHT;
  const height = bottom + 12;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img">`,
    "<title>Each benchmark's ratio to its peer, against its target</title>",
    `<style>${STYLE}</style>`,
    `<rect width="${WIDTH}" height="${height}" rx="6" class="paper"/>`,
    ...Array.from({ length: 2 * DOUBLINGS + 1 }, (_, at) => gridLine(at - DOUBLINGS, bottom)),
    ...rows,
    "</svg>\n",
  ].join("\n");
}
