"""The publisher and the rival of the live benchmarks.

live.py mix|flood PORT SECONDS, live.py paced PORT TOPIC, or live.py store PORT FILE
"""

import collections
import json
import os
import random
import signal
import sqlite3
import struct
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy
import zenoh
from rosbags.typesys import Stores, get_typestore

TYPES = get_typestore(Stores.ROS2_JAZZY)
TOPICS: dict[str, tuple[str, int]] = {
    "imu": ("sensor_msgs/msg/Imu", 1000),
    "joint_states": ("sensor_msgs/msg/JointState", 100),
    "tf": ("tf2_msgs/msg/TFMessage", 30),
}
JOINTS = 6
VARIANTS = 64
ROWS_PER_COMMIT = 5000
SIZES: dict[str, int] = {}


def connect(port: str) -> zenoh.Session:
    queue = {"size": {"data": int(os.environ["ZENOH_QUEUE_BATCHES"])}}
    settings = {"mode": "client", "connect": {"endpoints": [f"tcp/127.0.0.1:{port}"]},
                "scouting": {"multicast": {"enabled": False}}, "transport": {"link": {"tx": {"queue": queue}}}}
    return zenoh.open(zenoh.Config.from_json5(json.dumps(settings)))


def example(topic: str) -> Any:
    """A message whose measured values use all their digits, as a sensor's do."""
    def new(name: str, *fields: Any) -> Any:
        return TYPES.types[name.replace("/", "/msg/")](*fields)

    def noise(count: int) -> numpy.ndarray:
        return numpy.array([random.gauss(0, 1) for _ in range(count)])

    def vector() -> Any:
        return new("geometry_msgs/Vector3", *noise(3))

    def rotation() -> Any:
        return new("geometry_msgs/Quaternion", *noise(4))

    header = new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(time.time_ns(), 10**9)), "base_link")
    names = [f"joint_{index}" for index in range(JOINTS)]
    if topic == "imu":
        covariance = numpy.diag([0.01] * 3).flatten()
        return new("sensor_msgs/Imu", header, rotation(), covariance, vector(), covariance, vector(), covariance)
    if topic == "joint_states":
        return new("sensor_msgs/JointState", header, names, noise(JOINTS), noise(JOINTS), noise(JOINTS))
    return new("tf2_msgs/TFMessage", [
        new("geometry_msgs/TransformStamped", header, name, new("geometry_msgs/Transform", vector(), rotation()))
        for name in names])


def sender(session: zenoh.Session, topic: str) -> Callable[[], None]:
    name = TOPICS[topic][0]
    package, _, short = name.split("/")
    publisher = session.declare_publisher(f"0/{topic}/{package}::msg::dds_::{short}_/{TYPES.hash_rihs01(name)}")
    payloads = [bytes(TYPES.serialize_cdr(example(topic), name)) for _ in range(VARIANTS)]
    SIZES[topic] = len(payloads[0])
    gid, sequence = os.urandom(16), 0
    while not publisher.matching_status.matching:
        time.sleep(0.01)

    def send() -> None:
        nonlocal sequence
        sequence += 1
        publisher.put(payloads[sequence % VARIANTS], attachment=struct.pack("<qqB16s", sequence, time.time_ns(), 16, gid))

    return send


def mix(session: zenoh.Session, seconds: str) -> None:
    senders = {topic: sender(session, topic) for topic in TOPICS}
    schedule = sorted((index / rate, topic) for topic, (_, rate) in TOPICS.items() for index in range(rate * int(seconds)))
    print("publishing", flush=True)
    start = time.monotonic()
    for due, topic in schedule:
        time.sleep(max(0, start + due - time.monotonic()))
        senders[topic]()
    print(len(schedule), sum(SIZES[topic] for _, topic in schedule))


def flood(session: zenoh.Session, seconds: str) -> None:
    send, count = sender(session, "imu"), 0
    print("publishing", flush=True)
    end = time.monotonic() + int(seconds)
    while time.monotonic() < end:
        send()
        count += 1
    # Only a later sample reveals the loss of the last ones.
    time.sleep(2)
    send()
    print(count + 1)


def paced(session: zenoh.Session, topic: str) -> None:
    """For each line "RATE SECONDS", publishes so, and prints the count and the seconds that it took."""
    print("waiting", flush=True)
    send = None
    for line in sys.stdin:
        send = send or sender(session, topic)
        rate, seconds = map(float, line.split())
        total, sent, start = round(rate * seconds), 0, time.monotonic()
        while sent < total:
            time.sleep(0.001)
            due = min(total, int((time.monotonic() - start) * rate))
            for _ in range(due - sent):
                send()
            sent = due
        print(total, time.monotonic() - start, flush=True)


def plain(value: Any) -> Any:
    if isinstance(value, numpy.ndarray):
        return value.tolist()
    # Constants and the name of the type are among its attributes too.
    return {name: field for name, field in vars(value).items() if name[0].islower()}


to_json = json.JSONEncoder(default=plain, separators=(",", ":"), check_circular=False).encode


def row_of(number: int, received: int, sample: zenoh.Sample) -> tuple[Any, ...]:
    _, topic, _, type_hash = str(sample.key_expr).split("/")
    name = TOPICS[topic][0]
    sequence, source_time, _, gid = struct.unpack("<qqB16s", sample.attachment.to_bytes())
    attrs = {"topic": f"/{topic}", "ros2.type": name, "ros2.type_hash": type_hash, "mcap.schema_hash": type_hash[7:],
             "ros2.seq": str(sequence), "ros2.gid": gid.hex(), "ros2.source_time": str(source_time)}
    data = to_json(TYPES.deserialize_cdr(sample.payload.to_bytes(), name))
    return f"python-{number}", "bench", f"/{topic}", received, to_json(attrs), data


def store(session: zenoh.Session, path: str) -> None:
    """Stores the rows that dc-engine does, with an fsync every 500 ms or 5,000 rows, until SIGINT."""
    database = sqlite3.connect(path)
    database.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE records (id TEXT PRIMARY KEY, origin TEXT, topic TEXT, time INTEGER, attrs TEXT, data TEXT);
        CREATE INDEX by_topic ON records (topic, time)""")
    queue: collections.deque[tuple[int, zenoh.Sample]] = collections.deque()
    stopping: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: stopping.append(number))
    for topic in TOPICS:
        # The direct callback spares Python a thread hop for each sample.
        keep = zenoh.handlers.Callback(lambda sample: queue.append((time.time_ns(), sample)), indirect=False)
        session.declare_subscriber(f"0/{topic}/*/*", keep)
    print("subscribed at the router", file=sys.stderr, flush=True)
    stored, due = 0, 0.0
    while queue or not stopping:
        if len(queue) < ROWS_PER_COMMIT:
            time.sleep(max(0, due - time.monotonic()))
        due = time.monotonic() + 0.5
        rows = [row_of(stored + index, *queue.popleft()) for index in range(min(len(queue), ROWS_PER_COMMIT))]
        with database:
            database.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)", rows)
        stored += len(rows)


with connect(sys.argv[2]) as zenoh_session:
    {"mix": mix, "flood": flood, "paced": paced, "store": store}[sys.argv[1]](zenoh_session, sys.argv[3])
