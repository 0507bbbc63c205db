export interface Element {
  readonly name: string;
  readonly attributes: Readonly<Record<string, string>>;
  readonly content: string | readonly Element[];
}

type Content = string | number | readonly Element[];

export function element(
  name: string,
  content: Content = [],
  attributes: Element["attributes"] = {},
): Element {
  return { name, attributes, content: typeof content === "number" ? String(content) : content };
}

/** An element for each key, with the value as its text. */
export function fields(values: Readonly<Record<string, string | number>>): Element[] {
  return Object.entries(values).map(([name, value]) => element(name, value));
}

function escaped(text: string): string {
  return text.replace(/[<>&"'\n\r\t]/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function xmlText({ name, attributes, content }: Element, indent = ""): string {
  const pairs = Object.entries(attributes).map(([key, value]) => ` ${key}="${escaped(value)}"`);
  const opening = `${indent}<${name}${pairs.join("")}`;
  if (typeof content === "string") return `${opening}>${escaped(content)}</${name}>\n`;
  if (content.length === 0) return `${opening}/>\n`;
  const inner = content.map((child) => xmlText(child, `${indent}  `));
  return `${opening}>\n${inner.join("")}${indent}</${name}>\n`;
}
