import type { JSX } from "preact";

/** Deeper than this, a value starts folded. */
const OPEN_DEPTH = 2;

function Member(props: { name: string; value: unknown; depth: number }): JSX.Element {
  const { name, value, depth } = props;
  if (typeof value !== "object" || value === null || Object.keys(value).length === 0) {
    return (
      <li>
        <span class="muted">{name}: </span>
        {JSON.stringify(value)}
      </li>
    );
  }
  return (
    <li>
      <details open={depth < OPEN_DEPTH}>
        <summary class="muted">{name}</summary>
        <ul>{members(value, depth + 1)}</ul>
      </details>
    </li>
  );
}

function members(value: object, depth: number): JSX.Element[] {
  return Object.entries(value).map(([name, inner]) => (
    <Member key={name} name={name} value={inner} depth={depth} />
  ));
}

/** Named values as a tree that folds. */
export function Json({ value }: { value: object }): JSX.Element {
  return <ul class="json">{members(value, 0)}</ul>;
}
