"""A plain consumer pair for the fleet's topic: `fleet.py storage|detection SETTINGS_AS_JSON`.

Each handles one message at a time. Storage sends a line over QuestDB's TCP port, which confirms
nothing, and offsets are committed by the client's timer. By default kafka-python verifies each
batch's checksum, in pure Python; the setting `checksums` can spare it that.
"""
import json
import socket
import sys
import time
from collections import defaultdict, deque
from datetime import datetime

import psycopg2
from kafka import KafkaConsumer, KafkaProducer

WINDOW, MIN_SAMPLES, THRESHOLD, HEARTBEAT_SECONDS = 10, 5, 0.001, 5


def symbol(text: str) -> str:
    return text.replace(" ", "\\ ").replace(",", "\\,").replace("=", "\\=")


def store(messages: KafkaConsumer, questdb: socket.socket, sql, settings: dict) -> None:
    dead_letters = KafkaProducer(bootstrap_servers=settings["brokers"])
    seen: dict[str, float] = {}
    for message in messages:
        try:
            reading = json.loads(message.value)
            robot, position, velocity = reading["robot_id"], reading["position"], reading["linear_velocity"]
            micros = round(datetime.fromisoformat(reading["timestamp"]).timestamp() * 1e6)
            line = (
                f"{settings['name']}_odom,robot_id={symbol(robot)} pos_x={float(position['x'])},"
                f"pos_y={float(position['y'])},pos_z={float(position.get('z', 0))},"
                f"vel_x={float(velocity['x'])},vel_y={float(velocity.get('y', 0))},"
                f"ang_vel_z={float(reading['angular_velocity_z'])} {micros * 1000}\n"
            )
        except (ValueError, KeyError, TypeError) as error:
            letter = {"error": str(error), "raw": message.value.decode(errors="replace")}
            dead_letters.send(f"{settings['topic']}_dlq", json.dumps(letter).encode())
            continue
        questdb.sendall(line.encode())
        now = time.monotonic()
        if now - seen.get(robot, -HEARTBEAT_SECONDS) >= HEARTBEAT_SECONDS:
            seen[robot] = now
            sql.execute(
                "INSERT INTO robots (robot_id) VALUES (%s) "
                "ON CONFLICT (robot_id) DO UPDATE SET last_seen = now()",
                (robot,),
            )


def detect(messages: KafkaConsumer, questdb: socket.socket, sql, settings: dict) -> None:
    windows: dict[str, deque] = defaultdict(lambda: deque(maxlen=WINDOW))
    stuck: set[str] = set()
    for message in messages:
        try:
            reading = json.loads(message.value)
            robot, x, y = reading["robot_id"], reading["position"]["x"], reading["position"]["y"]
        except (ValueError, KeyError, TypeError):
            continue
        window = windows[robot]
        window.append((x, y))
        if len(window) < MIN_SAMPLES:
            continue
        xs, ys = [p[0] for p in window], [p[1] for p in window]
        mean_x, mean_y = sum(xs) / len(xs), sum(ys) / len(ys)
        variance = (sum((v - mean_x) ** 2 for v in xs) + sum((v - mean_y) ** 2 for v in ys)) / len(xs)
        if (variance < THRESHOLD) == (robot in stuck):
            continue
        stuck ^= {robot}
        event = "stuck" if robot in stuck else "recovered"
        tags = f"robot_id={symbol(robot)},alert_type=stuck_robot,event={event}"
        questdb.sendall(f"{settings['name']}_alerts,{tags} pos_x={float(x)},pos_y={float(y)}\n".encode())
        if robot in stuck:
            sql.execute("INSERT INTO alerts (robot_id, alert_type) VALUES (%s, 'stuck_robot')", (robot,))
        else:
            sql.execute("UPDATE alerts SET status = 'resolved' WHERE robot_id = %s", (robot,))


def main(role: str, settings: dict) -> None:
    messages = KafkaConsumer(
        settings["topic"],
        bootstrap_servers=settings["brokers"],
        group_id=f"{settings['name']}_{role}",
        auto_offset_reset="earliest",
        auto_commit_interval_ms=1000,
        check_crcs=settings["checksums"],
    )
    host, port = settings["ilp"].split(":")
    database = psycopg2.connect(settings["postgres"])
    database.autocommit = True
    work = store if role == "storage" else detect
    work(messages, socket.create_connection((host, int(port))), database.cursor(), settings)


main(sys.argv[1], json.loads(sys.argv[2]))
