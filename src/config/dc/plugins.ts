/** The block of a Measurement or a Condition, as one of our kinds with its keys. */

import type { z } from "zod";
import { plainKind } from "../entries.js";
import { keysOf } from "../split.js";
import type { Param } from "./param.js";
import type { Placed } from "./placed.js";
import type { Translation } from "./translation.js";

interface Definition {
  readonly config?: z.ZodType;
  readonly inputs?: unknown;
}

type Loaders = Readonly<Record<string, () => Promise<Definition>>>;

interface Plugin {
  /** Ours, or else DC's name, of which `parseConfig` will say that we lack it. */
  readonly kind: Placed<string>;
  readonly keys: Record<string, Placed<unknown>>;
}

/** The keys that the plugin's own schema names, which are DC's. */
function ownKeys(block: Param, schema: z.ZodType | undefined): Plugin["keys"] {
  const keys = keysOf(schema);
  const given = Object.fromEntries(keys.map((key) => [key, block.get(key).value]));
  // So that `007` stays as it was typed where text is wanted.
  const wantText = (schema?.safeParse(given).error?.issues ?? []).flatMap((issue) =>
    issue.code === "invalid_type" && issue.expected === "string" ? [issue.path.join()] : [],
  );
  const translated = (key: string): Placed<unknown> => {
    const param = block.get(key);
    if (key === "path") return param.expanded();
    return wantText.includes(key) ? param.gives(param.text()) : param.kept();
  };
  return Object.fromEntries(keys.map((key) => [key, translated(key)]));
}

export async function pluginOf(
  block: Param,
  loaders: Loaders,
  dc: Translation,
  isUsed: boolean,
): Promise<Plugin> {
  const plugin = block.get("plugin").required();
  const name = plugin.text() ?? "";
  const [kind = name, load] =
    Object.entries(loaders).find(([known]) => plainKind(known) === plainKind(name)) ?? [];
  const definition = await load?.();
  if (!definition) block.isSettled = true;
  if (definition?.inputs && isUsed) dc.needsRouter = true;
  return { kind: plugin.gives(kind), keys: ownKeys(block, definition?.config) };
}
