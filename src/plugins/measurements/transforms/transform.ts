/** Rigid motions in three dimensions. */

interface Vector {
  readonly x: number;
  readonly y: number;
  readonly z: number;
}

interface Quaternion extends Vector {
  readonly w: number;
}

/** The pose of a child frame in its parent. The rotation has length 1. */
export interface Transform {
  readonly translation: Vector;
  readonly rotation: Quaternion;
}

export const IDENTITY: Transform = {
  translation: { x: 0, y: 0, z: 0 },
  rotation: { x: 0, y: 0, z: 0, w: 1 },
};

/** Undefined for a quaternion too short to have a direction. */
export function normalised({ x, y, z, w }: Quaternion): Quaternion | undefined {
  const length = Math.hypot(x, y, z, w);
  if (length < 1e-6) return undefined;
  return { x: x / length, y: y / length, z: z / length, w: w / length };
}

function product(a: Quaternion, b: Quaternion): Quaternion {
  return {
    x: a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
    y: a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
    z: a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w,
    w: a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z,
  };
}

function conjugate({ x, y, z, w }: Quaternion): Quaternion {
  return { x: -x, y: -y, z: -z, w };
}

function rotated(vector: Vector, rotation: Quaternion): Vector {
  return product(product(rotation, { ...vector, w: 0 }), conjugate(rotation));
}

function weighted(a: Vector, weightA: number, b: Vector, weightB: number): Vector {
  return {
    x: a.x * weightA + b.x * weightB,
    y: a.y * weightA + b.y * weightB,
    z: a.z * weightA + b.z * weightB,
  };
}

/** From B in A and C in B, gives C in A. */
export function compose(outer: Transform, inner: Transform): Transform {
  return {
    translation: weighted(outer.translation, 1, rotated(inner.translation, outer.rotation), 1),
    rotation: product(outer.rotation, inner.rotation),
  };
}

export function invert(transform: Transform): Transform {
  const rotation = conjugate(transform.rotation);
  const { x, y, z } = rotated(transform.translation, rotation);
  return { translation: { x: -x, y: -y, z: -z }, rotation };
}

/** Moves in a straight line, and turns at an even rate the shorter way round. */
export function interpolate(from: Transform, to: Transform, share: number): Transform {
  const [a, b] = [from.rotation, to.rotation];
  const cosine = a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
  const angle = Math.acos(Math.min(1, Math.abs(cosine)));
  const weight = (part: number): number =>
    angle < 1e-6 ? part : Math.sin(part * angle) / Math.sin(angle);
  const [weightA, weightB] = [weight(1 - share), cosine < 0 ? -weight(share) : weight(share)];
  return {
    translation: weighted(from.translation, 1 - share, to.translation, share),
    rotation: { ...weighted(a, weightA, b, weightB), w: a.w * weightA + b.w * weightB },
  };
}

/** The heading of the x axis, in radians from -π to π. */
export function yawOf({ x, y, z, w }: Quaternion): number {
  return Math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z));
}
