/** The parameters of one ROS node, which remember where they were written and who read them. */

import { z } from "zod";
import { check } from "../check.js";
import type { Fault } from "../faults.js";
import { isMapping } from "../mapping.js";
import type { KeyPath, Provenance } from "../model.js";
import { Placed } from "./placed.js";

/** What a translation has to say. Paths are those of the DC file. */
export interface Findings {
  readonly provenance: Provenance;
  readonly faults: Fault[];
  readonly warnings: Fault[];
}

/** A value or a block of them. Asking for one that the file lacks gives an absent one. */
export class Param {
  readonly path: KeyPath;
  readonly children: Map<string, Param> = new Map();
  /** The keys that were looked for in it, whether or not they are there. */
  readonly asked: Set<string> = new Set();
  readonly #findings: Findings;
  value: unknown;
  /** Whether all of it has been accounted for. */
  isSettled = false;

  constructor(path: KeyPath, findings: Findings) {
    this.path = path;
    this.#findings = findings;
  }

  get isGiven(): boolean {
    return this.value !== undefined || this.children.size > 0;
  }

  /** For ROS, `a.b: 1` is `a: { b: 1 }`. A later value replaces an earlier one. */
  load(mapping: Record<string, unknown>, base: KeyPath, { isShared = false } = {}): void {
    for (const [name, value] of Object.entries(mapping)) {
      if (value === null) continue;
      const path = [...base, name];
      const steps = name.split(".", 64);
      const last = steps.pop() as string;
      const parent = steps.reduce((block: Param, step) => block.#child(step, path), this);
      if (isMapping(value)) {
        parent.#child(last, path).load(value, path, { isShared });
        continue;
      }
      const leaf = new Param(path, this.#findings);
      leaf.value = value;
      // What is meant for every node need not be for this one.
      leaf.isSettled = isShared;
      parent.children.set(last, leaf);
    }
  }

  get(name: string): Param {
    return name.split(".", 64).reduce((block: Param, step) => {
      block.asked.add(step);
      if (block.value !== undefined && !block.isSettled) block.refuse("expected keys and values");
      return block.children.get(step) ?? new Param([...block.path, step], this.#findings);
    }, this);
  }

  /** Undefined when it is absent, or wrong. */
  as<Value>(schema: z.ZodType<Value>): Value | undefined {
    this.isSettled = true;
    if (!this.isGiven) return undefined;
    return check(schema, this.value ?? {}, { ...this.#findings, base: this.path });
  }

  /** DC takes empty text for none. */
  text(): string | undefined {
    return this.as(z.string()) || undefined;
  }

  flag(fallback: boolean): boolean {
    return this.as(z.boolean()) ?? fallback;
  }

  /** ROS cannot load an empty list, so people write `[""]`. */
  names(): Placed<string>[] {
    const names = this.as(z.array(z.string())) ?? [];
    return names
      .map((name, index) => new Placed(name, [...this.path, index]))
      .filter(({ value }) => value !== "");
  }

  /** A value of ours that stands for this one. */
  gives<Value>(value: Value): Placed<Value> {
    return new Placed(value, this.path);
  }

  /** As it is, for our own schemas to check. */
  kept(): Placed<unknown> {
    this.isSettled = true;
    return this.gives(this.value ?? (this.isGiven ? {} : undefined));
  }

  /** Text in which DC expands `$NAME`. */
  expanded(fallback?: string): Placed<string | undefined> {
    return new Placed(this.text() ?? fallback, this.path, { hasVariables: true });
  }

  /** A number of seconds, or of the unit given, as one of our durations. */
  duration(unitMs = 1000): Placed<string | undefined> {
    const amount = this.as(z.number().min(0, "it cannot be negative"));
    if (amount === undefined) return this.gives(undefined);
    const ms = Math.max(Math.round(amount * unitMs), Math.sign(amount));
    return this.gives(ms % 1000 === 0 ? `${ms / 1000}s` : `${ms}ms`);
  }

  required(): this {
    if (!this.isGiven || this.value === "") this.refuse("this key is required");
    return this;
  }

  refuse(message: string): void {
    this.isSettled = true;
    this.#findings.faults.push({ path: this.path, message });
  }

  warn(message: string): void {
    this.#findings.warnings.push({ path: this.path, message });
  }

  #child(step: string, path: KeyPath): Param {
    const child = this.children.get(step) ?? new Param(path, this.#findings);
    this.children.set(step, child);
    return child;
  }
}
