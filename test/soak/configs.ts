/** The two engines' configurations. Each quota grows with the run, so that it is full within the warm-up. */
export const CONSOLE = "127.0.0.1:8420";
export const LINK_PORT = 24224;
export const ROBOT = "r17";

/** A size that a flow of `kibPerS` fills in a tenth of the run. */
const quota = (minutes, kibPerS) => `${Math.ceil(minutes * 6 * kibPerS)}KiB`;

function dataset(id, names) {
  const fields = names.map((name, index) => ({ id: 1000 + index, name, type: "f64" }));
  return { id, match: { topic: `/${id}` }, time: { field: "/header.stamp" }, fields };
}

export function robotConfig(minutes, token) {
  const measure = (kind, config = {}) => {
    return { id: kind, kind, config: { polling_interval: "1s", ...config } };
  };
  return {
    origin: ROBOT,
    shipper: { data_dir: "data", max_size: "8MiB", retry: { max_backoff: "2s" } },
    console: { listen: CONSOLE },
    sources: [{ id: "ros", kind: "ros2_live", config: { topics: [{ name: "/**" }] } }],
    history: { max_size: quota(minutes, 90) },
    datasets: [
      dataset("odom", ["pose.pose.position.x", "pose.pose.position.y", "twist.twist.linear.x"]),
      dataset("imu", ["angular_velocity.z"]),
    ],
    measurements: [
      ...["cpu", "memory", "uptime"].map((kind) => measure(kind)),
      measure("storage", { path: "." }),
      measure("speed", { odom_topic: "/odom" }),
      measure("battery", { topic: "/battery_state" }),
    ],
    rules: [
      { id: "stuck_robot", kind: "stuck_robot", config: { after: "5s" } },
      ...["silent_robot", "velocity_spike", "pose_jump", "topic_rate", "low_battery"].map(
        (kind) => ({ id: kind, kind }),
      ),
    ],
    captures: [
      {
        id: "incident",
        config: {
          topics: ["/odom", "/scan", "/cmd_vel", "/camera/**"],
          ...{ before: "10s", after: "5s", alerts: ["stuck_robot"] },
          folder_size: quota(minutes, 15),
        },
      },
    ],
    destinations: [
      {
        ...{ id: "local", kind: "sqlite", inputs: ["odom", "imu", "/dc/**", "/visitor/**"] },
        config: { retention: { max_size: quota(minutes, 8) } },
      },
      {
        id: "uplink",
        kind: "forward",
        inputs: [{ topic: "/odom", max_rate_hz: 5 }, "/battery_state", "/dc/**"],
        config: { address: `10.77.0.1:${LINK_PORT}`, token, allow_fetch: ["/**"], timeout: "10s" },
      },
    ],
  };
}

export function serverConfig(minutes) {
  return {
    shipper: { data_dir: "data", max_size: "4MiB" },
    console: { listen: CONSOLE },
    sources: [
      { id: "ingest", kind: "forward", config: { listen: `10.77.0.1:${LINK_PORT}`, tokens: true } },
    ],
    fleet: {},
    fetches: {
      on_alert: [
        { alerts: ["stuck_robot"], before: "10s", after: "5s", topics: ["/odom", "/scan"] },
      ],
      retention: { max_size: quota(minutes, 12) },
    },
    destinations: [
      {
        ...{ id: "local", kind: "sqlite", inputs: ["/**"] },
        config: { retention: { max_size: quota(minutes, 8) } },
      },
    ],
  };
}
