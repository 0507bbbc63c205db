export const ROLES = ["producer", "storage", "detection"] as const;

/** Each is also the id of its Source. */
export type Role = (typeof ROLES)[number];
