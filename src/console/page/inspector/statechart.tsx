/** A machine, drawn from its definition, with its active states and last transitions lit. */
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Chart } from "../../api.js";
import { Canvas, Edge, placed } from "../graph/canvas.js";
import { type Box, type Layout, useLayout } from "../graph/layout.js";
import { Pending } from "../ui/parts.js";
import { type Arrow, figureOf, type StateShape, startOf } from "./figure.js";

interface Lit {
  readonly active: readonly string[];
  /** The ids of the transitions that led here. */
  readonly taken: readonly string[];
}

function State(props: Lit & { shape: StateShape; layout: Layout }): JSX.Element | null {
  const { state, lines } = props.shape;
  const [box, start] = [state.id, startOf(state)].map((id) => props.layout.nodes.get(id));
  if (!box) return null;
  return (
    <>
      <div
        class={`box state ${state.type}`}
        style={placed(box)}
        aria-current={props.active.includes(state.id) || undefined}
      >
        <strong>{state.key}</strong>
        {lines.map(({ text, transition = "" }) => (
          <small key={text} class={props.taken.includes(transition) ? "taken" : undefined}>
            {text}
          </small>
        ))}
      </div>
      {start && <span class="box start" style={placed(start)} />}
    </>
  );
}

function Label(props: { arrow: Arrow; box?: Box; taken: Lit["taken"] }): JSX.Element | null {
  if (!props.box) return null;
  return (
    <div class="box transition" style={placed(props.box)}>
      {props.arrow.transitions.map(({ id, label, guard, actions }) => {
        const guardText = guard === null ? "" : `[${guard}]`;
        return (
          <div
            key={id}
            class={props.taken.includes(id) ? "taken" : undefined}
            title={actions.length > 0 ? `Actions: ${actions.join(", ")}` : undefined}
          >
            {label.replace(guardText, "")}
            <span class="guard">{guardText}</span>
          </div>
        );
      })}
    </div>
  );
}

export function Statechart({ chart, active, taken }: Lit & { chart: Chart }): JSX.Element {
  const { graph, shapes, arrows } = useMemo(() => figureOf(chart), [chart]);
  const { layout, error } = useLayout(graph);
  if (!layout) return <Pending error={error} />;
  const leaf = shapes.findLast(({ state }) => active.includes(state.id));
  const wasTaken = (arrow: Arrow): boolean => arrow.transitions.some((t) => taken.includes(t.id));
  return (
    <Canvas
      label={`Statechart of ${chart.id}`}
      layout={layout}
      focus={leaf && layout.nodes.get(leaf.state.id)}
    >
      {shapes.map((shape) => (
        <State key={shape.state.id} shape={shape} layout={layout} active={active} taken={taken} />
      ))}
      <svg aria-hidden="true">
        {shapes.map(({ state }) => (
          <Edge key={state.id} route={layout.edges.get(startOf(state))} />
        ))}
        {arrows.map((arrow) => (
          <Edge
            key={arrow.id}
            route={layout.edges.get(arrow.id)}
            look={wasTaken(arrow) ? "accent" : ""}
          />
        ))}
      </svg>
      {arrows.map((arrow) => (
        <Label key={arrow.id} arrow={arrow} box={layout.edges.get(arrow.id)?.label} taken={taken} />
      ))}
    </Canvas>
  );
}
