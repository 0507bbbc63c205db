/** What the mouse, the wheel and fingers do to a plot. Places are shares of the plot's width. */
import { panned, rangeAround, type TimeRange, timeAt, zoomed } from "./time-range.js";

/** A shorter drag is a click. */
const DRAG_PX = 5;
const WHEEL_PX_PER_DOUBLING = 300;
const WHEEL_LINE_PX = 32;

export interface Steering {
  readonly range: TimeRange;
  /** A step of a gesture that goes on. */
  move(range: TimeRange): void;
  /** A range that is chosen at once. Undefined is the usual one. */
  choose(range: TimeRange | undefined): void;
  point(share: number | undefined): void;
  select(shares: readonly [number, number] | undefined): void;
}

interface Drag {
  readonly range: TimeRange;
  readonly shares: readonly number[];
  readonly pans: boolean;
  hasMoved: boolean;
}

export function listenToGestures(area: HTMLElement, steering: () => Steering): void {
  const pointers = new Map<number, number>();
  let drag: Drag | undefined;
  const shareOf = ({ clientX }: MouseEvent): number => {
    const { left, width } = area.getBoundingClientRect();
    return (clientX - left) / width;
  };
  const begin = (pans: boolean): void => {
    const shares = [...pointers.values()];
    drag =
      shares.length > 0 ? { range: steering().range, shares, pans, hasMoved: false } : undefined;
  };
  const selection = ({ shares: [start = 0] }: Drag, share: number): [number, number] => {
    const end = Math.max(0, Math.min(1, share));
    return [Math.min(start, end), Math.max(start, end)];
  };
  area.onpointerdown = (event) => {
    if (event.button === 2) return;
    area.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, shareOf(event));
    steering().point(shareOf(event));
    begin(event.pointerType === "touch" || event.shiftKey || event.button === 1);
  };
  area.onpointermove = (event) => {
    const share = shareOf(event);
    if (!drag || !pointers.has(event.pointerId)) return steering().point(share);
    pointers.set(event.pointerId, share);
    const {
      range,
      shares: [start = 0, otherStart],
    } = drag;
    const [now = 0, otherNow] = pointers.values();
    const pinches = otherStart !== undefined && otherNow !== undefined;
    drag.hasMoved ||= pinches || Math.abs(now - start) * area.clientWidth >= DRAG_PX;
    if (!drag.hasMoved) return;
    if (!drag.pans) return steering().select(selection(drag, share));
    const apart = (a: number, b: number): number => Math.max(0.02, Math.abs(a - b));
    const factor = pinches ? apart(now, otherNow) / apart(start, otherStart) : 1;
    steering().move(rangeAround(timeAt(range, start), now, (range[1] - range[0]) / factor));
  };
  const end = (event: PointerEvent): void => {
    if (!pointers.delete(event.pointerId) || !drag) return;
    steering().select(undefined);
    if (event.type === "pointerup" && drag.hasMoved && !drag.pans) {
      const [[from, to], { range }] = [selection(drag, shareOf(event)), steering()];
      steering().choose(rangeAround(timeAt(range, from), 0, (to - from) * (range[1] - range[0])));
    }
    begin(true);
  };
  area.onpointerup = end;
  area.onpointercancel = end;
  // A finger's reading stays after it is lifted, since it hid the plot.
  area.onpointerleave = ({ pointerType }) => pointerType === "touch" || steering().point(undefined);
  area.ondblclick = () => steering().choose(undefined);
  const onWheel = (event: WheelEvent): void => {
    event.preventDefault();
    const [x, y] = [event.deltaX, event.deltaY].map((delta) =>
      event.deltaMode === 0 ? delta : delta * WHEEL_LINE_PX,
    ) as [number, number];
    const { range, move } = steering();
    if (event.shiftKey || Math.abs(x) > Math.abs(y))
      move(panned(range, (x || y) / area.clientWidth));
    else move(zoomed(range, 2 ** (-y / WHEEL_PX_PER_DOUBLING), shareOf(event)));
  };
  area.addEventListener("wheel", onWheel, { passive: false });
}
