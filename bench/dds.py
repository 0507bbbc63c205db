"""The publishers and the rival of the DDS benchmarks, as real rclpy nodes.

dds.py mix SECONDS, dds.py images|robot SECONDS [HZ], dds.py graph, or dds.py record FILE
"""

import array
import functools
import os
import random
import sys
import time

import rclpy
from geometry_msgs.msg import Pose, PoseArray
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image, Imu, JointState
from std_msgs.msg import String

# There is no wheel of tf2_msgs, so six poses stand in for six transforms.
MIX = {"imu": (Imu, 1000), "joint_states": (JointState, 100), "poses": (PoseArray, 30)}
JOINTS = 6
VARIANTS = 4096
IMAGE_BYTES = 1_000_000
DEPTH = 100


def example(topic: str) -> bytes:
    """A message whose measured values use all their digits, as a sensor's do."""
    def noisy(*parts: object) -> None:
        for part in parts:
            for axis in part.get_fields_and_field_types():
                setattr(part, axis, random.gauss(0, 1))

    message = MIX[topic][0]()
    message.header.frame_id = "base_link"
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
    if topic == "imu":
        noisy(message.orientation, message.angular_velocity, message.linear_acceleration)
    elif topic == "joint_states":
        message.name = [f"joint_{index}" for index in range(JOINTS)]
        message.position, message.velocity, message.effort = ([random.gauss(0, 1) for _ in range(JOINTS)] for _ in range(3))
    else:
        message.poses = [Pose() for _ in range(JOINTS)]
        noisy(*(part for pose in message.poses for part in (pose.position, pose.orientation)))
    return serialize_message(message)


def publish(topics: dict[str, tuple[type, int, list[bytes]]], seconds: str) -> None:
    """Waits for $READERS readers of each topic. Prints the count and the bytes at the end."""
    node = rclpy.create_node("publisher")
    publishers = {topic: node.create_publisher(kind, topic, DEPTH) for topic, (kind, _, _) in topics.items()}
    while any(one.get_subscription_count() < int(os.environ.get("READERS", "1")) for one in publishers.values()):
        time.sleep(0.05)
    time.sleep(1)
    schedule = sorted((index / hz, topic, index) for topic, (_, hz, _) in topics.items() for index in range(hz * int(seconds)))
    print("publishing", flush=True)
    start, total = time.monotonic(), 0
    for due, topic, index in schedule:
        time.sleep(max(0, start + due - time.monotonic()))
        payloads = topics[topic][2]
        publishers[topic].publish(payloads[index % len(payloads)])
        total += len(payloads[0])
    time.sleep(1)
    print(len(schedule), total)


def mix(seconds: str) -> None:
    publish({topic: (kind, hz, [example(topic) for _ in range(VARIANTS * hz // 1000)]) for topic, (kind, hz) in MIX.items()}, seconds)


def frames() -> list[bytes]:
    return [serialize_message(Image(data=array.array("B", os.urandom(IMAGE_BYTES)))) for _ in range(8)]


def images(seconds: str, hz: str = "30") -> None:
    publish({"image": (Image, int(hz), frames())}, seconds)


def robot(seconds: str, hz: str = "30") -> None:
    """The images, beside odometry at 200 Hz."""
    poses = [Odometry() for _ in range(VARIANTS)]
    for pose in poses:
        pose.pose.pose.position.x, pose.pose.pose.position.y, pose.twist.twist.linear.x = (random.random() for _ in range(3))
    publish({"image": (Image, int(hz), frames()), "odom": (Odometry, 200, list(map(serialize_message, poses)))}, seconds)


def graph() -> None:
    """100 nodes in 20 participants. Each node has 20 endpoints, of which 18 are its own topics."""
    nodes = []
    for index in range(100):
        if index % 5 == 0:
            context = rclpy.Context()
            context.init()
        nodes.append(rclpy.create_node(f"node_{index}", context=context, start_parameter_services=False))
        for topic in range(9):
            nodes[-1].create_publisher(String, f"/node_{index}/out_{topic}", 10)
            nodes[-1].create_subscription(String, f"/node_{index}/in_{topic}", print, 10)
    print("publishing", flush=True)
    time.sleep(3600)


def record(path: str) -> None:
    """Subscribes raw, as a recorder does, and writes a zstd MCAP until SIGINT. Prints the count."""
    from mcap.writer import Writer

    node, count = rclpy.create_node("recorder"), 0
    with open(path, "wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        for topic, kind in {"image": Image, "odom": Odometry, **{topic: kind for topic, (kind, _) in MIX.items()}}.items():
            channel = writer.register_channel(f"/{topic}", "cdr", writer.register_schema(kind.__name__, "ros2msg", b""))

            def add(channel: int, payload: bytes) -> None:
                nonlocal count
                count += 1
                writer.add_message(channel, time.time_ns(), payload, 0)

            node.create_subscription(kind, topic, functools.partial(add, channel), 1000, raw=True)
        print("subscribed", flush=True)
        try:
            rclpy.spin(node)
        except (KeyboardInterrupt, ExternalShutdownException):
            writer.finish()
    print(count)


rclpy.init()
{"mix": mix, "images": images, "robot": robot, "graph": graph, "record": record}[sys.argv[1]](*sys.argv[2:])
