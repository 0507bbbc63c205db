/** From the Forward source to the sinks' inputs. The ids and routes are DC's, for its snippets. */

import { isGlob, matchesTopic } from "../../record/record.js";
import { tagOf, topicOfTag } from "../../record/shape.js";
import type { DestinationEntry } from "../model.js";
import { anyOf, PLAIN_TAG, pathOf, RESTORE_TIME, setTime, tagPrefixOf } from "./vrl.js";

export const SOURCE_ID = "dc_bridge_in";
const NORMALIZE_ID = "dc_bridge_normalize";
const ROUTE_ID = "dc";
export const IDLE_ID = "dc_bridge_idle";

const WILDCARD = /[*?[]/;

export type Routed = Pick<DestinationEntry, "id" | "inputs" | "shape">;

export function isReservedId(id: string): boolean {
  return (
    [SOURCE_ID, NORMALIZE_ID, ROUTE_ID, IDLE_ID].includes(id) || id.startsWith("dc_bridge_time_")
  );
}

/** Whether Records of the engine can come by this entry of a component's `inputs`. */
export function isFromEngine(input: string): boolean {
  return isReservedId(input) || input.startsWith(`${ROUTE_ID}.`) || WILDCARD.test(input);
}

/** Two globs are taken to overlap. */
function mayOverlap(one: string, other: string): boolean {
  if (isGlob(one)) return isGlob(other) || matchesTopic(one, other);
  return matchesTopic(other, one);
}

function normalizeSource(destinations: readonly Routed[]): string {
  const keys = new Set(destinations.map(({ shape }) => shape.time_key));
  keys.delete("timestamp");
  const keeping = [...keys].map((key) => {
    const users = destinations.filter(({ shape }) => shape.time_key === key);
    const condition = `(${anyOf(users.flatMap(({ inputs }) => inputs))}) && exists(${pathOf(key)})`;
    return `if ${condition} {\n  ${pathOf(`_${key}`)} = del(${pathOf(key)})\n}\n`;
  });
  const setting = destinations.map(
    ({ inputs, shape }) => `if ${anyOf(inputs)} {\n  ${setTime(shape)}\n}\n`,
  );
  return [RESTORE_TIME, ...keeping, ...setting].join("");
}

export class Routes {
  readonly #destinations: readonly Routed[];
  /** Conditions, by the name that follows `dc.`. */
  readonly #branches = new Map<string, string>();
  /** The topic or glob of each public route. */
  readonly #patterns = new Map<string, string>();
  readonly #retimings = new Map<string, object>();

  constructor(destinations: readonly Routed[]) {
    this.#destinations = destinations;
    const inputs = destinations.flatMap(({ inputs }) => inputs);
    // A topic has the first claim to its name.
    for (const topic of inputs.filter((input) => !isGlob(input))) this.#publicRoute(topic);
    for (const glob of inputs.filter(isGlob)) this.#publicRoute(glob);
  }

  /** What a snippet's component can list in `inputs`. */
  get names(): string[] {
    return [...this.#branches.keys()].map((name) => `${ROUTE_ID}.${name}`);
  }

  /** False for a `dc.<tag>` that no Record reaches. One that a glob takes is given a route. */
  offer(input: string): boolean {
    const tag = input.slice(ROUTE_ID.length + 1);
    if (!input.startsWith(`${ROUTE_ID}.`) || WILDCARD.test(tag) || this.#branches.has(tag)) {
      return true;
    }
    const topic = topicOfTag(tag);
    const isTaken = ({ inputs }: Routed): boolean => inputs.some((one) => matchesTopic(one, topic));
    return this.#destinations.some(isTaken) && this.#publicRoute(topic) !== undefined;
  }

  /** The topics and globs that a snippet's component reads by this entry of its `inputs`. */
  topicsOf(input: string): readonly string[] {
    const pattern = this.#patterns.get(input);
    if (pattern !== undefined) return [pattern];
    return isFromEngine(input) ? this.#destinations.flatMap(({ inputs }) => inputs) : [];
  }

  /** A sink's `inputs`: each Record once, with its time in the Destination's format. */
  inputsOf(destination: Routed): string[] {
    const { id, inputs, shape } = destination;
    const routes = this.#routesOf(destination);
    const overwrites = (later: Routed): boolean =>
      later.shape.time_key === shape.time_key &&
      later.shape.time_format !== shape.time_format &&
      later.inputs.some((one) => inputs.some((other) => mayOverlap(one, other)));
    const later = this.#destinations.slice(this.#destinations.indexOf(destination) + 1);
    if (!later.some(overwrites)) return routes;
    const retiming = `dc_bridge_time_${id}`;
    this.#retimings.set(retiming, { type: "remap", inputs: routes, source: setTime(shape) });
    return [retiming];
  }

  transforms(): Record<string, object> {
    if (this.#destinations.length === 0) return {};
    const branches = [...this.#branches].map(([name, source]) => [name, { type: "vrl", source }]);
    const source = normalizeSource(this.#destinations);
    return {
      [NORMALIZE_ID]: { type: "remap", inputs: [SOURCE_ID], source },
      [ROUTE_ID]: {
        type: "route",
        inputs: [NORMALIZE_ID],
        reroute_unmatched: false,
        route: Object.fromEntries(branches),
      },
      ...Object.fromEntries(this.#retimings),
    };
  }

  /** Vector gives a sink a Record once for each route that has it, so these must not overlap. */
  #routesOf({ id, inputs }: Routed): string[] {
    const globs = [...new Set(inputs.filter(isGlob))];
    const topics = inputs.filter(
      (input) => !isGlob(input) && !globs.some((glob) => matchesTopic(glob, input)),
    );
    const shared = [...topics, ...globs].map((input) => this.#publicRoute(input));
    if (globs.length <= 1 && shared.every((name) => name !== undefined))
      return [...new Set(shared)];
    // No public route starts with "_".
    const own = `_for_${id}`;
    this.#branches.set(own, anyOf([...topics, ...globs]));
    return [`${ROUTE_ID}.${own}`];
  }

  /** `/a/b` is on `dc.a.b`, and `/a/**` on `dc.a`. Undefined when it can have no such name. */
  #publicRoute(pattern: string): string | undefined {
    const name = isGlob(pattern) ? tagPrefixOf(pattern)?.replace(/\.$/, "") : tagOf(pattern);
    if (name === undefined || !PLAIN_TAG.test(name)) return undefined;
    const condition = anyOf([pattern]);
    if ((this.#branches.get(name) ?? condition) !== condition) return undefined;
    this.#branches.set(name, condition);
    this.#patterns.set(`${ROUTE_ID}.${name}`, pattern);
    return `${ROUTE_ID}.${name}`;
  }
}
