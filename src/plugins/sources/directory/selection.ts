import { matchesTopic } from "../../../record/record.js";
import type { DirectoryConfig } from "./config.js";

/** Hidden files, and the names that programs give to temporary files. */
const TEMPORARY = /^[.~]|~$|\.(tmp|temp|part|partial|crdownload|swp|lock|active|db3-shm)$/i;

export interface Selection {
  /** Both take a path below the folder. */
  takesFile(path: string): boolean;
  takesFolder(path: string): boolean;
}

function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Letter case is ignored, since cameras write `.JPG`. */
function matcher(globs: readonly string[]): (path: string) => boolean {
  const patterns = globs.map((glob) => glob.toLowerCase().replace(/^\.?\/|\/$/g, ""));
  if (patterns.includes("*")) return () => true;
  return (given) => {
    const path = given.toLowerCase();
    return patterns.some((glob) =>
      matchesTopic(`/${glob}`, `/${glob.includes("/") ? path : nameOf(path)}`),
    );
  };
}

export function selectionOf({ include, exclude }: DirectoryConfig): Selection {
  const [isIncluded, isExcluded] = [matcher(include), matcher(exclude)];
  const takesFolder = (path: string): boolean => !TEMPORARY.test(nameOf(path)) && !isExcluded(path);
  return { takesFolder, takesFile: (path) => takesFolder(path) && isIncluded(path) };
}
