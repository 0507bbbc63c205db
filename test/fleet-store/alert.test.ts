import fc from "fast-check";
import { expect, it } from "vitest";
import { nextAlertStatus } from "../../src/machines/alert.js";
import { ALERT_STATUSES, alertPayload, isoTime, nanosOf } from "../../src/record/alert.js";

it("goes from open through acknowledged to resolved, or straight there, and never back", () => {
  expect(nextAlertStatus("new", "open")).toBe("open");
  const table = ALERT_STATUSES.map((status) =>
    ["open", "acknowledge", "resolve", "recover"].map((action) => nextAlertStatus(status, action)),
  );
  expect(table).toEqual([
    [undefined, "acknowledged", "resolved", "resolved"],
    [undefined, undefined, "resolved", "resolved"],
    [undefined, undefined, undefined, undefined],
  ]);
});

it("writes times that keep their microseconds and sort as text", () => {
  const micros = fc.bigInt(-(2n ** 53n), 2n ** 53n);
  const property = fc.property(micros, micros, (a, b) => {
    expect(nanosOf(isoTime(a * 1000n))).toBe(a * 1000n);
    expect(isoTime(a * 1000n) < isoTime(b * 1000n)).toBe(a < b);
  });
  fc.assert(property);
  expect(isoTime(10n ** 30n)).toBe("9999-12-31T23:59:59.999999Z");
});

it("gives a sentence in which a robot's id mentions nobody and hides no link", () => {
  const robot_id = "<!channel>\n@all [a](b)";
  const alert = { id: 7, robot_id, alert_type: "low", pos_x: 1, pos_y: 2, message: "at 9%" };
  const payload = alertPayload(alert, "open");
  expect(payload.robot_id).toBe(robot_id);
  expect(payload.text).toBe(
    "‹!channel› @\u200Ball [a]\u200B(b): low (Alert 7) opened at (1.00, 2.00): at 9%",
  );
});
