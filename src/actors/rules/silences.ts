import type { Silence } from "../../record/alert.js";
import { AlertRefusal, type FleetStore, type NewSilence } from "../../storage/alerts/types.js";

/** For a command or the console. Throws an `AlertRefusal` where the Silence would not be kept. */
export async function startSilence(store: FleetStore, silence: NewSilence): Promise<Silence> {
  const made = await store.silence(silence);
  // A folder without a fleet reads as an empty store, and keeps nothing.
  if ((await store.silences(true)).length > 0) return made;
  const message = `${store.name} has no fleet yet: first run an engine that has Rules on it`;
  throw new AlertRefusal("illegal", message);
}
