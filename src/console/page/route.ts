/** What is shown is in the URL's fragment, as in `#/fleet?robot=tb2`, so that it can be linked. */
import { useEffect, useState } from "preact/hooks";

export type Params = Readonly<Record<string, string | undefined>>;

interface Route {
  readonly view: string;
  readonly params: Params;
}

function current(): Route {
  const [, view = "", query = ""] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function linkTo(view: string, params: Params = {}): string {
  const query = queryOf(params).replaceAll("%2F", "/");
  return `#/${view}${query}`;
}

/** With its `?`, or empty. */
export function queryOf(params: Readonly<Record<string, string | number | undefined>>): string {
  const given = Object.entries(params).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length > 0 ? `?${query}` : "";
}

/** The present view, with some of its parameters changed. */
export function linkWith(change: Params): string {
  const { view, params } = current();
  return linkTo(view, { ...params, ...change });
}

export function go(change: Params): void {
  location.hash = linkWith(change);
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = (): void => setRoute(current());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
