import { dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const [SRC, DIST] = ["src", "dist"].map((name) =>
  fileURLToPath(new URL(`../../${name}`, import.meta.url)),
);

/** The build has these only as bundles. */
const BUNDLED_OR_OUTSIDE = /^(\.\.|cli\/|console\/page\/)/;

/**
 * A Vite plugin that turns an import of `src/` into one of `dist/`, which Node loads by itself.
 * Vitest would transform each module, and call a getter at each use of an import.
 */
export const builtModules = {
  name: "built-modules",
  enforce: "pre",
  config: () => ({ test: { server: { deps: { external: [/\/dist\//] } } } }),
  resolveId(specifier, importer) {
    if (!importer || !specifier.startsWith(".")) return;
    const path = relative(SRC, resolve(dirname(importer), specifier));
    if (!BUNDLED_OR_OUTSIDE.test(path)) return resolve(DIST, path);
  },
};
