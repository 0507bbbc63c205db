/** A table that sorts, and that makes elements only for the rows in sight. */
import type { ComponentChildren, JSX, Ref } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { compareText } from "../format.js";
import { shortNames } from "../short-names.js";
import { usePhone, useSize } from "./hooks.js";
import { Icon } from "./icon.js";

export interface Column<Row> {
  readonly title: string;
  /** In pixels. Columns without one share the rest. */
  readonly width?: number;
  readonly number?: boolean;
  /** Left out on a phone. */
  readonly minor?: boolean;
  /** `name` is what `nameOf` gives, shortened to fit the first column. */
  cell(row: Row, name: string): ComponentChildren;
  /** A row that has no value comes last, in either direction. */
  sortBy?(row: Row): string | number | null | undefined;
}

interface TableProps<Row> {
  readonly label: string;
  readonly columns: readonly Column<Row>[];
  readonly rows: readonly Row[];
  /** The title of the column that it is sorted by at first. */
  readonly sortedBy?: string;
  /** The key of the marked row, which is brought into sight. */
  readonly chosen?: string | undefined;
  readonly rowHeight?: number;
  keyOf(row: Row): string;
  nameOf?(row: Row): string;
  /** A click anywhere on a row. One of its cells must offer the same to the keyboard. */
  onChoose?(row: Row): void;
}

interface Order {
  readonly title: string | undefined;
  readonly descending: boolean;
}

/** As in table.css. */
const HEAD_HEIGHT = 32;
/** Beyond each end of the window, so that Tab always has a next row to go to. */
const SPARE_ROWS = 12;

/** In pixels: a name's mean character, and the padding and swatch beside it. */
const CHARACTER_WIDTH = 7.5;
const NAME_MARGIN = 38;

function sorted<Row>(rows: readonly Row[], column?: Column<Row>, descending?: boolean): Row[] {
  const keyed = rows.map((row) => ({ row, key: column?.sortBy?.(row) ?? null }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const order = typeof a === "string" ? compareText(a, String(b)) : a - Number(b);
    return descending ? -order : order;
  });
  return keyed.map(({ row }) => row);
}

function Heading<Row>(props: {
  column: Column<Row>;
  order: Order;
  cellRef: Ref<HTMLTableCellElement>;
  onOrder(order: Order): void;
}): JSX.Element {
  const { title, width, number, sortBy } = props.column;
  const active = props.order.title === title;
  const descending = active ? !props.order.descending : number === true;
  const direction = props.order.descending ? "descending" : "ascending";
  return (
    <th
      ref={props.cellRef}
      scope="col"
      class={number ? "number" : undefined}
      style={{ width: width && `${width}px` }}
      aria-sort={active ? direction : undefined}
    >
      {sortBy ? (
        <button type="button" onClick={() => props.onOrder({ title, descending })}>
          {title}
          {active && <Icon name={props.order.descending ? "down" : "up"} />}
        </button>
      ) : (
        title
      )}
    </th>
  );
}

function Spacer({ height }: { height: number }): JSX.Element | null {
  if (height <= 0) return null;
  return (
    <tr class="spacer" style={{ height: `${height}px` }}>
      <td />
    </tr>
  );
}

function reveal(box: HTMLElement, index: number, rowHeight: number): void {
  const top = index * rowHeight;
  const lowest = top + HEAD_HEIGHT + rowHeight - box.clientHeight;
  box.scrollTop = Math.min(top, Math.max(box.scrollTop, lowest));
}

function useShortNames(names: readonly string[], width: number): (name: string) => string {
  const max = width > 0 ? Math.floor((width - NAME_MARGIN) / CHARACTER_WIDTH) : Infinity;
  return useMemo(() => shortNames(names, max), [JSON.stringify(names), max]);
}

export function Table<Row>(props: TableProps<Row>): JSX.Element {
  const { keyOf, nameOf, onChoose, chosen, rowHeight = HEAD_HEIGHT } = props;
  const box = useRef<HTMLDivElement>(null);
  const { height } = useSize(box);
  const firstHeading = useRef<HTMLTableCellElement>(null);
  const shortened = useShortNames(
    nameOf ? props.rows.map(nameOf) : [],
    useSize(firstHeading).width,
  );
  const phone = usePhone();
  const [scrolled, setScrolled] = useState(0);
  const [order, setOrder] = useState<Order>({ title: props.sortedBy, descending: false });
  const columns = props.columns.filter((column) => !(phone && column.minor));
  const by = props.columns.find((column) => column.title === order.title);
  const rows = useMemo(() => sorted(props.rows, by, order.descending), [props.rows, order]);
  useEffect(() => {
    const index = rows.findIndex((row) => keyOf(row) === chosen);
    if (index >= 0 && box.current) reveal(box.current, index, rowHeight);
  }, [chosen]);

  const fitting = Math.ceil(height / rowHeight);
  const top = Math.min(Math.floor(scrolled / rowHeight), rows.length - fitting);
  const first = Math.max(0, top - SPARE_ROWS);
  const shown = rows.slice(first, first + fitting + 2 * SPARE_ROWS);
  return (
    <div class="scroll" ref={box} onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}>
      <table class="fixed" aria-label={props.label} aria-rowcount={rows.length + 1}>
        <thead>
          <tr>
            {columns.map((column, index) => (
              <Heading
                key={column.title}
                cellRef={index === 0 ? firstHeading : null}
                column={column}
                order={order}
                onOrder={setOrder}
              />
            ))}
          </tr>
        </thead>
        <tbody>
          <Spacer height={first * rowHeight} />
          {shown.map((row, index) => (
            <tr
              key={keyOf(row)}
              style={{ height: `${rowHeight}px` }}
              aria-rowindex={first + index + 2}
              class={onChoose && (keyOf(row) === chosen ? "linked chosen" : "linked")}
              onClick={() => onChoose?.(row)}
            >
              {columns.map((column) => (
                <td key={column.title} class={column.number ? "number" : undefined}>
                  {column.cell(row, nameOf ? shortened(nameOf(row)) : "")}
                </td>
              ))}
            </tr>
          ))}
          <Spacer height={(rows.length - first - shown.length) * rowHeight} />
        </tbody>
      </table>
    </div>
  );
}
