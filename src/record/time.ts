/** Between a Record's nanoseconds and milliseconds, to the microsecond, which a number holds. */

export function millisOf(time: bigint): number {
  return Number(time / 1000n) / 1000;
}

export function nanosOfMs(ms: number): bigint {
  return BigInt(Math.round(ms * 1000)) * 1000n;
}
