/** A two-wheeled robot in plain shapes. The simulator and RViz both get it from here. */

type Triple = readonly [number, number, number];

type Shape =
  | { readonly kind: "box"; readonly size: Triple }
  | { readonly kind: "cylinder"; readonly radius: number; readonly length: number }
  | { readonly kind: "sphere"; readonly radius: number };

export interface Part {
  readonly name: string;
  readonly shape: Shape;
  /** From `base_footprint`, which is on the floor between the wheels. */
  readonly centre: Triple;
  readonly mass: number;
  readonly role: "chassis" | "wheel" | "caster";
}

interface Body {
  readonly wheelRadius: number;
  readonly wheelSeparation: number;
  readonly parts: readonly Part[];
}

export const ROOT_LINK = "base_footprint";

/** A cylinder stands on z, and a wheel's axle lies on y. */
export const WHEEL_ROLL: number = -Math.PI / 2;

const WHEEL_RADIUS = 0.033;
const CASTER_RADIUS = 0.01;

interface Measures {
  readonly size: Triple;
  readonly mass: number;
  readonly wheelSeparation: number;
}

const BURGER: Measures = { size: [0.14, 0.14, 0.15], mass: 0.9, wheelSeparation: 0.16 };
const WAFFLE: Measures = { size: [0.27, 0.265, 0.1], mass: 1.7, wheelSeparation: 0.287 };

/** A model that is no TurtleBot3 Waffle has the Burger's body. */
export function bodyOf(model: string): Body {
  const { size, mass, wheelSeparation } = /waffle/i.test(model) ? WAFFLE : BURGER;
  const [length, , height] = size;
  const wheel = (name: string, side: number): Part => ({
    name,
    role: "wheel",
    mass: 0.03,
    shape: { kind: "cylinder", radius: WHEEL_RADIUS, length: 0.018 },
    centre: [0, (side * wheelSeparation) / 2, WHEEL_RADIUS],
  });
  // The weight is behind the axle, so that the body rests on its caster.
  const chassis: Part = {
    name: "base_link",
    role: "chassis",
    mass,
    shape: { kind: "box", size },
    centre: [-length / 4, 0, 2 * CASTER_RADIUS + height / 2],
  };
  const caster: Part = {
    name: "caster",
    role: "caster",
    mass: 0.01,
    shape: { kind: "sphere", radius: CASTER_RADIUS },
    centre: [-length * 0.65, 0, CASTER_RADIUS],
  };
  const parts = [chassis, wheel("wheel_left", 1), wheel("wheel_right", -1), caster];
  return { wheelRadius: WHEEL_RADIUS, wheelSeparation, parts };
}

/** The moments of a solid shape about its own axes. */
export function inertiaOf({ shape, mass }: Part): Triple {
  if (shape.kind === "box") {
    const [x, y, z] = shape.size;
    const about = (a: number, b: number): number => (mass * (a * a + b * b)) / 12;
    return [about(y, z), about(x, z), about(x, y)];
  }
  const square = mass * shape.radius ** 2;
  if (shape.kind === "sphere") return [0.4 * square, 0.4 * square, 0.4 * square];
  const across = square / 4 + (mass * shape.length ** 2) / 12;
  return [across, across, square / 2];
}

export function colorOf({ role }: Part, robotColor: string): string {
  return role === "chassis" ? robotColor : "0.15 0.15 0.15 1";
}

/** Rounded, so that the text does not depend on the last bit of a sum. */
export function numbers(...values: readonly number[]): string {
  return values.map((value) => Number(value.toPrecision(9))).join(" ");
}
