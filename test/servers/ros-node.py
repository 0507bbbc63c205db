"""A real rclpy node that a test steers: each line of input is [method, arguments], and gets one line back."""

import array
import base64
import importlib
import itertools
import json
import os
import sys
import threading
import time

import rclpy
from rclpy.action import ActionServer
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy

rclpy.init()
node = rclpy.create_node(sys.argv[1])
executor = SingleThreadedExecutor()
executor.add_node(node)
publishers, counts, heard = {}, {}, {}


def type_named(name):
    package, kind, short = name.split("/")
    return getattr(importlib.import_module(f"{package}.{kind}"), short)


def qos_of(best_effort=False, latched=False, keep_all=False, depth=10):
    return QoSProfile(
        depth=depth,
        history=HistoryPolicy.KEEP_ALL if keep_all else HistoryPolicy.KEEP_LAST,
        reliability=ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def fill(message, values):
    for name, value in values.items():
        if isinstance(value, dict):
            fill(getattr(message, name), value)
        else:
            setattr(message, name, float(value) if isinstance(getattr(message, name), float) else value)
    return message


def wait_until(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.01)


def advertise(topic, type="std_msgs/msg/String", **qos):
    publishers[topic] = node.create_publisher(type_named(type), topic, qos_of(**qos))


def await_reader(topic):
    wait_until(lambda: publishers[topic].get_subscription_count() > 0)


def publish(topic, values):
    publishers[topic].publish(fill(publishers[topic].msg_type(), values))


def count(topics, times, hz, size=0):
    """Numbered strings, or images of a known pattern. Returns the longest that one call took, in seconds."""
    pixels = array.array("B", (bytes(range(251)) * (size // 251 + 1))[:size])
    start, longest = time.monotonic(), 0
    for index in range(times):
        time.sleep(max(0, start + index / hz - time.monotonic()))
        for topic in topics:
            counts[topic] = counts.get(topic, 0) + 1
            message = publishers[topic].msg_type()
            if hasattr(message, "height"):
                message.height, message.data = counts[topic], pixels
            else:
                message.data = str(counts[topic]).ljust(size)
            began = time.monotonic()
            publishers[topic].publish(message)
            longest = max(longest, time.monotonic() - began)
    return longest


def stream(topic, hz, size=0):
    """Goes on in the background with numbered strings, or images of noise."""
    def run():
        start = time.monotonic()
        for index in itertools.count():
            time.sleep(max(0, start + index / hz - time.monotonic()))
            message = publishers[topic].msg_type()
            message.data = array.array("B", os.urandom(size)) if size else f"{index:07}"
            publishers[topic].publish(message)

    threading.Thread(target=run, daemon=True).start()


def play(path, hz):
    """Publishes a recording's bytes as they are. Returns the count of each topic."""
    from mcap.reader import make_reader

    with open(path, "rb") as file:
        messages = list(make_reader(file).iter_messages())
    for topic, type in {channel.topic: schema.name for schema, channel, _ in messages}.items():
        advertise(topic, type, depth=1000)
    for topic in publishers:
        await_reader(topic)
    start = time.monotonic()
    for index, (_, channel, message) in enumerate(messages):
        time.sleep(max(0, start + index / hz - time.monotonic()))
        publishers[channel.topic].publish(message.data)
        counts[channel.topic] = counts.get(channel.topic, 0) + 1
    return counts


def subscribe(topic, type="std_msgs/msg/String", **qos):
    heard[topic] = []
    node.create_subscription(type_named(type), topic, heard[topic].append, qos_of(**{"depth": 10000, **qos}), raw=True)


def received(topic):
    return [base64.b64encode(payload).decode() for payload in heard[topic]]


def serve(service):
    node.create_service(type_named("std_srvs/srv/Trigger"), service, lambda _, reply: fill(reply, {"success": True, "message": "pong"}))


def call(service):
    trigger = type_named("std_srvs/srv/Trigger")
    client = node.create_client(trigger, service)
    wait_until(client.service_is_ready)
    future = client.call_async(trigger.Request())
    wait_until(future.done)
    return {"success": future.result().success, "message": future.result().message}


def act(action):
    """Runs one goal of a Fibonacci action, with one feedback, once its topics have a reader."""
    from rclpy.action import ActionClient

    fibonacci = type_named("test_msgs/action/Fibonacci")

    def execute(goal):
        goal.publish_feedback(fibonacci.Feedback(sequence=[1, 1, 2]))
        goal.succeed()
        return fibonacci.Result(sequence=[2])

    publishers[action] = ActionServer(node, fibonacci, action, execute)
    wait_until(lambda: all(node.count_subscribers(f"{action}/_action/{name}") for name in ("feedback", "status")))
    client = ActionClient(node, fibonacci, action)
    wait_until(client.server_is_ready)
    wait_until(client.send_goal_async(fibonacci.Goal(order=3)).done)


def nodes():
    return [namespace.rstrip("/") + "/" + name for name, namespace in node.get_node_names_and_namespaces()]


def subscribers(topic):
    infos = node.get_subscriptions_info_by_topic(topic)
    return [{"node": info.node_name, "reliability": info.qos_profile.reliability.name} for info in infos]


def set_spinning(spins):
    """A node that does not spin answers no service."""
    executor.add_node(node) if spins else executor.remove_node(node)


threading.Thread(target=executor.spin, daemon=True).start()
for line in sys.stdin:
    method, arguments = json.loads(line)
    try:
        print(json.dumps({"result": globals()[method](**arguments)}), flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
