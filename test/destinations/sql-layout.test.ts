import { describe, expect, it } from "vitest";
import { datasetConfig } from "../../src/plugins/datasets/config.js";
import { Dataset } from "../../src/plugins/datasets/dataset.js";
import { type Column, planTable } from "../../src/plugins/destinations/sql-layout.js";

type Keys = Record<string, unknown>;

/** The columns after one start with each of these versions of a field. */
function after(versions: Keys[], stored: readonly Column[] = []): readonly Column[] {
  return versions.reduce((columns: readonly Column[], keys) => {
    const fields = [{ id: 1000, name: "v", type: "f64", ...keys }];
    const { layout } = new Dataset(
      datasetConfig.parse({ id: "d", match: { topic: "/t" }, fields }),
    );
    return planTable(layout, columns).columns;
  }, stored);
}

const MILLIVOLTS = { unit: "V", convert_to: "mV" };

describe("the unit of a column", () => {
  it.each<[Keys[], string]>([
    [[{}, MILLIVOLTS], "the payload's own unit and cannot change to mV"],
    [[{ unit: "V" }, MILLIVOLTS], "V and cannot change to mV"],
    [[MILLIVOLTS, { unit: "V", convert_to: "kV" }], "mV and cannot change to kV"],
    [[MILLIVOLTS, { unit: "V" }], "mV and cannot change to V"],
    [[MILLIVOLTS, {}], "mV and cannot change to the payload's own unit"],
    [[{ unit: "K" }, { unit: "Cel" }], "K and cannot change to Cel"],
    [[{ unit: "m" }, {}, { unit: "mm" }], "m and cannot change to mm"],
    [[MILLIVOLTS, { id: 1001 }, { unit: "V" }], "mV and cannot change to V"],
  ])("refuses %j", (versions, change) => {
    expect(() => after(versions)).toThrow(`is stored in ${change}: give it a new id`);
  });

  it.each<[Keys[], string]>([
    [[{}, { unit: "volts" }, { unit: "volts" }], "volts"],
    [[{}, { unit: "V", convert_to: "V" }], "V"],
    [[{ unit: "m/s" }, { unit: "m.s-1" }], "m.s-1"],
    [[{ unit: "mV" }, MILLIVOLTS], "mV (converted)"],
    [
      [
        { type: "ts", unit: "s" },
        { type: "ts", unit: "ms" },
      ],
      "",
    ],
  ])("stays through %j", (versions, unit) => {
    expect(after(versions).filter(({ id }) => id > 0)).toMatchObject([{ name: "v", unit }]);
  });

  it("is the field's where none was saved", () => {
    const stored = after([{}]).map((column) => ({ ...column, unit: null }));
    expect(after([MILLIVOLTS], stored).at(-1)?.unit).toBe("mV (converted)");
  });
});
