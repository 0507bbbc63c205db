/** The topic of the Records that are readings in JSON, whatever Kafka's topic is called. */
export const READINGS_TOPIC = "/robot_odom";

export const ODOMETRY_TYPE = "nav_msgs/msg/Odometry";
