import type { DcRecord } from "../../../record/record.js";
import { fieldReader } from "./messages.js";

/** `POWER_SUPPLY_STATUS_CHARGING` and `POWER_SUPPLY_STATUS_FULL` of `sensor_msgs/BatteryState`. */
const ON_CHARGER: readonly unknown[] = [1, 4];

const readStatus = fieldReader([["power_supply_status"]]);

export function isOnCharger(record: DcRecord): boolean {
  return ON_CHARGER.includes(readStatus(record)[0]);
}
