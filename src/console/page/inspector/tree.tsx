import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { count, matches } from "../format.js";
import { linkWith } from "../route.js";
import { Empty, Panel, Search } from "../ui/parts.js";
import { type ActorAt, labelOf, nameOf, stateText } from "./history.js";

/** A fleet can have a machine for each robot. Beyond this many, the search finds them. */
const SHOWN_MAX = 400;

interface Branching {
  readonly actors: readonly ActorAt[];
  readonly depth: number;
  readonly chosen: string | undefined;
}

function Leaf({ actor, chosen }: { actor: ActorAt; chosen: boolean }): JSX.Element {
  const ended = actor.status !== "active";
  return (
    <a
      class={ended ? "actor ended" : "actor"}
      href={linkWith({ actor: nameOf(actor) })}
      aria-current={chosen || undefined}
      title={`${labelOf(actor)}: ${actor.value}${ended ? ` (${actor.status})` : ""}`}
    >
      <span class="wrap">{actor.title ?? actor.path.at(-1)}</span>
      <span class={`clip actor-state ${actor.status === "error" ? "toned bad" : "muted"}`}>
        {stateText(actor)}
      </span>
    </a>
  );
}

/** A branch without an actor of its own is a process, or an actor that the search has left out. */
function Branches({ actors, depth, chosen }: Branching): JSX.Element {
  const groups = new Map<string, ActorAt[]>();
  for (const actor of actors) {
    const name = actor.path[depth] ?? "";
    groups.set(name, [...(groups.get(name) ?? []), actor]);
  }
  return (
    <ul>
      {[...groups].map(([name, group]) => {
        const own = group.find(({ path }) => path.length === depth + 1);
        const children = group.filter((actor) => actor.path.length > depth + 1);
        const row = own ? (
          <Leaf actor={own} chosen={own.id === chosen} />
        ) : (
          <span class="wrap">{name}</span>
        );
        if (children.length === 0) return <li key={name}>{row}</li>;
        return (
          <li key={name}>
            <details open>
              <summary>{row}</summary>
              <Branches actors={children} depth={depth + 1} chosen={chosen} />
            </details>
          </li>
        );
      })}
    </ul>
  );
}

export function ActorTree({ actors, chosen }: Omit<Branching, "depth">): JSX.Element {
  const [search, setSearch] = useState("");
  const tree = useRef<HTMLElement>(null);
  useEffect(() => {
    const [box, row] = [tree.current, tree.current?.querySelector<HTMLElement>("[aria-current]")];
    if (!box || !row) return;
    // Not scrollIntoView, which on a phone would move the whole page.
    const top = row.offsetTop - box.scrollTop;
    if (top < 0 || top + row.offsetHeight > box.clientHeight)
      box.scrollBy(0, top - box.clientHeight / 2);
  }, [chosen]);
  const found = actors.filter((actor) =>
    matches(search, labelOf(actor), stateText(actor), actor.chart),
  );
  return (
    <Panel
      title="Actors"
      area="actors"
      tools={<Search label="Search actors" value={search} onChange={setSearch} />}
    >
      <nav class="scroll tree" aria-label="Actor tree" ref={tree}>
        <Branches actors={found.slice(0, SHOWN_MAX)} depth={0} chosen={chosen} />
        {found.length === 0 && <Empty>No actor matches.</Empty>}
        {found.length > SHOWN_MAX && (
          <Empty>Search to find the other {count(found.length - SHOWN_MAX)}.</Empty>
        )}
      </nav>
    </Panel>
  );
}
