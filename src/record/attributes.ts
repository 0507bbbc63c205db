import type { Attributes, Channel, RawRecord } from "./record.js";

/** The `group_key` of a StringStamped from the ROS graph. */
export const GROUP_KEY_ATTRIBUTE = "dc.group_key";

/** The channel's attributes and the Record's own, which win and come last. */
export function attributesOf({ channel, attrValues }: RawRecord): Attributes {
  const { fixed, own } = templateOf(channel);
  const entries = [...fixed];
  own.forEach(({ name, usual }, index) => {
    const value = attrValues?.[index] ?? usual;
    if (value !== undefined) entries.push([name, value]);
  });
  return Object.fromEntries(entries);
}

/** What the attributes of all Records of a channel share. */
interface Template {
  readonly fixed: readonly (readonly [name: string, value: string])[];
  /** The members of `fixed` as JSON, without braces. */
  readonly fixedJson: string;
  /** `usual` is the channel's value, for a Record that has none. */
  readonly own: readonly { name: string; keyJson: string; usual: string | undefined }[];
}

const templates = new WeakMap<Channel, Template>();

export function templateOf(channel: Channel): Template {
  let template = templates.get(channel);
  if (!template) {
    const { attrs = {}, attrNames = [] } = channel;
    const isOwn = new Set(attrNames);
    const fixed = Object.entries(attrs).filter(([name]) => !isOwn.has(name));
    const own = attrNames.map((name) => ({
      name,
      keyJson: `${JSON.stringify(name)}:`,
      usual: Object.hasOwn(attrs, name) ? attrs[name] : undefined,
    }));
    template = { fixed, fixedJson: JSON.stringify(Object.fromEntries(fixed)).slice(1, -1), own };
    templates.set(channel, template);
  }
  return template;
}

/** `attributesOf` as JSON, or null when there are none. */
export function attributesJson({ channel, attrValues }: RawRecord): string | null {
  const { fixedJson, own } = templateOf(channel);
  let members = fixedJson;
  let index = 0;
  for (const { keyJson, usual } of own) {
    const value = attrValues?.[index++] ?? usual;
    if (value === undefined) continue;
    members += `${members === "" ? "" : ","}${keyJson}${JSON.stringify(value)}`;
  }
  return members === "" ? null : `{${members}}`;
}
