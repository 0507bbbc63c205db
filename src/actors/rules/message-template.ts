import { stringifyJson } from "../../formats/json/json.js";
import { stepsOf, valueAt } from "../../formats/payload-value.js";

const PLACEHOLDER = /\{\{\s*([\w./]+)\s*\}\}|\{([\w./]+)\}/g;

function textOf(value: unknown): string {
  if (typeof value === "number")
    return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
  return typeof value === "object" ? stringifyJson(value) : String(value);
}

/** Fills each `{name}` from the first of the values that has it. One that none has stays as it is. */
export function fillTemplate(template: string, ...values: unknown[]): string {
  return template.replace(PLACEHOLDER, (whole, double?: string, single?: string) => {
    const path = stepsOf(double ?? single ?? "");
    const found = values.map((value) => valueAt(value, path)).find((value) => value !== undefined);
    return found === undefined ? whole : textOf(found);
  });
}
