import type { Params } from "./route.js";
import type { Known } from "./state.js";

/** What each of the four views is given. */
export interface ViewProps {
  readonly known: Known;
  readonly params: Params;
}
