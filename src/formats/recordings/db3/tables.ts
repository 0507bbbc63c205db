/** Walks the trees of a SQLite file, past any damage. */
import { DamageError, damageOf } from "../recording.js";
import type { Pages } from "./pages.js";
import {
  leafCell,
  PageType,
  readTreePage,
  rowValues,
  type TreePage,
  type Value,
  VarintReader,
  wholeRow,
} from "./rows.js";

/** SQLite itself gives up on a deeper tree. */
const DEPTH_MAX = 20;

/** Rows of the tables that describe a bag are definitions at most. */
const DESCRIPTION_BYTES_MAX: number = 16 * 1024 * 1024;

/** The row ids above `after`, up to and including `last`. */
export interface RowRange {
  readonly after: number;
  readonly last: number;
}

interface Branch extends RowRange {
  readonly page: number;
}

export type PageReport = (page: number, cause: string) => void;

function childrenOf({ bytes, cells, lastChild }: TreePage, range: RowRange): Branch[] {
  let { after } = range;
  const children = cells.map((at): Branch => {
    const child = {
      page: bytes.readUInt32BE(at),
      after,
      last: new VarintReader(bytes, at + 4).next(),
    };
    if (child.last <= after || child.last > range.last)
      throw new DamageError("its keys are out of order");
    after = child.last;
    return child;
  });
  return [...children, { page: lastChild, after, last: range.last }];
}

/** The leaves of a table, in the order of their rows. `onLost` gets each branch that is missing. */
export async function* leavesOf(
  pages: Pages,
  root: number,
  onLost: (branch: Branch, cause: string) => void,
): AsyncGenerator<readonly [Branch, TreePage]> {
  const visited = new Uint8Array(pages.count + 1);
  const waiting: Branch[] = [{ page: root, after: -1, last: Number.MAX_SAFE_INTEGER }];
  for (let branch = waiting.pop(); branch; branch = waiting.pop()) {
    let page: TreePage;
    try {
      if (visited[branch.page]) throw new DamageError("the table leads to it twice");
      page = await readTreePage(pages, branch.page);
      visited[branch.page] = 1;
      if (page.type === PageType.tableInner) waiting.push(...childrenOf(page, branch).reverse());
      else if (page.type !== PageType.tableLeaf) throw new DamageError("it is no page of a table");
    } catch (error) {
      onLost(branch, damageOf(error));
      continue;
    }
    if (page.type === PageType.tableLeaf) yield [branch, page];
  }
}

interface Row {
  readonly rowId: number;
  readonly values: readonly Value[];
}

/** The intact rows of a small table. */
export async function readRows(pages: Pages, root: number, report: PageReport): Promise<Row[]> {
  const rows: Row[] = [];
  const leaves = leavesOf(pages, root, ({ page }, cause) => report(page, cause));
  for await (const [{ page }, { bytes, cells }] of leaves) {
    for (const at of cells) {
      try {
        const cell = leafCell(pages, bytes, at);
        if (cell.size > DESCRIPTION_BYTES_MAX) throw new DamageError("a row is too long");
        rows.push({ rowId: cell.rowId, values: rowValues(await wholeRow(pages, cell), cell.size) });
      } catch (error) {
        report(page, damageOf(error));
      }
    }
  }
  return rows;
}

/** The lowest key of an index over integers, or undefined when it cannot be had. */
export async function lowestKey(pages: Pages, root: number): Promise<bigint | undefined> {
  try {
    for (let page = root, depth = 0; depth < DEPTH_MAX; depth++) {
      const { bytes, type, cells } = await readTreePage(pages, page);
      const [at] = cells;
      if (at === undefined) break;
      if (type === PageType.indexLeaf) {
        const reader = new VarintReader(bytes, at);
        const size = reader.next();
        const [key] = rowValues(bytes.subarray(reader.at), size);
        return typeof key === "bigint" ? key : undefined;
      }
      page = bytes.readUInt32BE(at);
    }
  } catch (error) {
    // No message is lost with an index.
    damageOf(error);
  }
  return undefined;
}
