import type { ElkNode } from "elkjs/lib/elk-api.js";
import type { JSX } from "preact";
import type { NodeRole, Pipeline, PipelineEdge, PipelineNode } from "../../api.js";
import { count, duration, rate } from "../format.js";
import { Canvas, Edge, placed } from "../graph/canvas.js";
import { type Box, useLayout } from "../graph/layout.js";
import { linkWith } from "../route.js";
import { usePhone } from "../ui/hooks.js";
import { Dot, Pending, type Tone } from "../ui/parts.js";

type Nodes = ReadonlyMap<string, PipelineNode>;

const HEALTH_TONES: Readonly<Record<PipelineNode["health"], Tone>> = {
  ok: "good",
  slow: "warn",
  down: "bad",
  idle: "quiet",
};

export function roleOf({ role }: PipelineNode): string {
  return role.charAt(0).toUpperCase() + role.slice(1);
}

export function backlogOf({ backlog, backlog_age_ms: age }: PipelineNode): string {
  return `${count(backlog)} pending${age === null || age < 1000 ? "" : `, ${duration(age)}`}`;
}

function idOf({ from, to }: PipelineEdge): string {
  return JSON.stringify([from, to]);
}

/** Its size is fixed, so that changing numbers never move the graph. */
function boxOf({ id, role }: PipelineNode): ElkNode {
  return {
    id,
    width: 204,
    height: 68,
    // Everything leads to the Shipper, so its edges meet in one arrow.
    ports: role === "shipper" ? [{ id: `into ${id}` }] : [],
    layoutOptions: {
      "elk.layered.layering.layerConstraint": role === "destination" ? "LAST" : "NONE",
    },
  };
}

function graphOf(nodes: Nodes, edges: readonly PipelineEdge[], down: boolean): ElkNode {
  const is = (role: NodeRole, id: string): boolean => nodes.get(id)?.role === role;
  const layoutOptions = { "elk.edgeLabels.inline": "true" };
  return {
    id: "the sheet",
    layoutOptions: {
      "elk.direction": down ? "DOWN" : "RIGHT",
      "elk.padding": "[top=24,left=20,bottom=20,right=20]",
      "elk.spacing.nodeNode": "16",
      "elk.layered.spacing.nodeNodeBetweenLayers": "20",
      "elk.layered.spacing.edgeNodeBetweenLayers": "14",
      "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
      "elk.layered.thoroughness": "40",
      "elk.separateConnectedComponents": "false",
    },
    children: [...nodes.values()].map(boxOf),
    edges: edges.map((edge) => ({
      id: idOf(edge),
      sources: [edge.from],
      targets: [is("shipper", edge.to) ? `into ${edge.to}` : edge.to],
      // Nothing counts what passes a Rule.
      labels:
        is("rule", edge.from) || is("rule", edge.to)
          ? []
          : [{ text: "rate", width: 62, height: 17, layoutOptions }],
    })),
  };
}

interface CardProps {
  readonly node: PipelineNode;
  readonly box: Box | undefined;
  readonly chosen: boolean;
  /** Backpressure begins at it. */
  readonly begins: boolean;
}

function Card({ node, box, chosen, begins }: CardProps): JSX.Element | null {
  if (!box) return null;
  const tone = HEALTH_TONES[node.health];
  // A Source that is well has a few Records in flight now and then, which would only flicker.
  const isQueue = node.role === "destination" || node.role === "shipper" || node.health !== "ok";
  return (
    <a
      class={`box card ${tone}`}
      style={placed(box)}
      href={linkWith({ node: chosen ? undefined : node.id })}
      aria-current={chosen || undefined}
      title={node.error ?? node.name}
    >
      {begins && <span class="card-flag">Backpressure begins here</span>}
      <span class="row">
        <strong class="clip">{node.name}</strong>
        {node.rate !== null && <span class="push">{rate(node.rate)}</span>}
      </span>
      <small class="muted clip">{[roleOf(node), node.kind].filter(Boolean).join(" · ")}</small>
      <small class="row">
        <Dot tone={tone} />
        <span class="toned clip">{node.state}</span>
        {node.backlog > 0 && isQueue && <span class="push card-backlog">{backlogOf(node)}</span>}
      </small>
    </a>
  );
}

export function FlowGraph(props: { pipeline: Pipeline; chosen?: string }): JSX.Element {
  const { pipeline, chosen } = props;
  const nodes = new Map(pipeline.nodes.map((node) => [node.id, node]));
  const edges = pipeline.edges.filter(({ from, to }) => nodes.has(from) && nodes.has(to));
  const { layout, error } = useLayout(graphOf(nodes, edges, usePhone()));
  if (!layout) return <Pending error={error} />;
  const begins = pipeline.backpressure.map(({ node }) => node);
  const lookOf = ({ to }: PipelineEdge): string =>
    begins.includes(to) ? HEALTH_TONES[nodes.get(to)?.health ?? "slow"] : "";
  const focus = layout.nodes.get(chosen ?? begins[0] ?? "");
  const height = `clamp(240px, ${layout.height + 24}px, 72vh)`;
  return (
    <Canvas label="The flow of Records" layout={layout} focus={focus} height={height}>
      <svg aria-hidden="true">
        {/* Edges share stretches, so the coloured ones are drawn last. */}
        {edges
          .toSorted((a, b) => lookOf(a).length - lookOf(b).length)
          .map((edge) => (
            <Edge key={idOf(edge)} route={layout.edges.get(idOf(edge))} look={lookOf(edge)} />
          ))}
      </svg>
      {edges.map((edge) => {
        const box = layout.edges.get(idOf(edge))?.label;
        if (!box || edge.rate === null) return null;
        return (
          <div key={idOf(edge)} class="box flow" style={placed(box)} title={edge.inputs.join("\n")}>
            <span>{rate(edge.rate)}</span>
          </div>
        );
      })}
      {pipeline.nodes.map((node) => (
        <Card
          key={node.id}
          node={node}
          box={layout.nodes.get(node.id)}
          chosen={node.id === chosen}
          begins={begins.includes(node.id)}
        />
      ))}
    </Canvas>
  );
}
