"""An independent ROS 2 peer, built on Zenoh's own library and zenoh-ros2-sdk: peer.py PORT

Each line of standard input is a call, `[method, {arguments}]`, and gets one line in answer.
"""

import dataclasses
import json
import os
import struct
import sys
import time
from typing import Any

PORT = int(sys.argv[1])
os.environ["ZENOH_CONFIG_OVERRIDE"] = ";".join([
    "scouting/multicast/enabled=false",
    'listen/endpoints=["tcp/127.0.0.1:0"]',
    "connect/retry={period_init_ms: 100, period_max_ms: 100, period_increase_factor: 1}",
])

import zenoh
import zenoh.ext
import zenoh_ros2_sdk as sdk
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from zenoh_ros2_sdk.entity import EndpointEntity, EntityKind, NodeEntity
from zenoh_ros2_sdk.keyexpr import endpoint_liveliness_keyexpr, topic_keyexpr
from zenoh_ros2_sdk.utils import ros2_to_dds_type

ROUTER: dict[str, Any] = {"router_ip": "127.0.0.1", "router_port": PORT}
SESSION: zenoh.Session = sdk.ZenohSession.get_instance(**ROUTER).session
TYPES = get_typestore(Stores.ROS2_JAZZY)
STRING = "std_msgs/msg/String"
# As Jazzy's own GetTypeDescription.json has it.
GET_TYPE_DESCRIPTION_HASH = "RIHS01_69b9c19c1021405984cc60dbbb1edceb147a6538b411d812ba6afabeed962cd5"


def cdr_string(text: str) -> bytes:
    return bytes(TYPES.serialize_cdr(TYPES.types[STRING](data=text), STRING))


def store_with(type: str, definition: str) -> Any:
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(definition, type))
    return store


def described(sample: zenoh.Sample) -> dict[str, Any]:
    attachment = None if sample.attachment is None else sample.attachment.to_bytes().hex()
    return {"key": str(sample.key_expr), "payload": sample.payload.to_bytes().hex(), "attachment": attachment}


class Publisher:
    """Publishes as rmw_zenoh does. A `depth` makes it latched."""

    def __init__(self, domain: int, topic: str, type: str = STRING, hash: str | None = None, depth: int = 0,
                 tokens: bool = True, attachment: str = "plain", blocking: bool = True, qos: str | None = None) -> None:
        hash = hash or TYPES.hash_rihs01(type)
        key = topic_keyexpr(domain, topic, ros2_to_dds_type(type), hash)
        control = zenoh.CongestionControl.BLOCK if blocking else zenoh.CongestionControl.DROP
        self.gid, self.sequence, self.form = os.urandom(16), 0, attachment
        self.probe = SESSION.declare_publisher(key, congestion_control=control)
        self.sender = self.probe if not depth else zenoh.ext.declare_advanced_publisher(
            SESSION, key, congestion_control=control, cache=zenoh.ext.CacheConfig(depth), publisher_detection=tokens)
        qos = qos or (f":1:,{depth}:,:,:,," if depth else "::,10:,:,:,,")
        node = NodeEntity(domain, str(SESSION.info.zid()), 0, "talker", "/robot")
        entity = EndpointEntity(node, id(self), EntityKind.PUBLISHER, topic, ros2_to_dds_type(type), hash, qos)
        self.token = SESSION.liveliness().declare_token(endpoint_liveliness_keyexpr(entity)) if tokens else None

    def put(self, payload: bytes) -> None:
        self.sequence += 1
        number, now = struct.pack("<q", self.sequence), struct.pack("<q", time.time_ns())
        attachment = {
            "plain": number + now + b"\x10" + self.gid,
            "labelled": b"\x0fsequence_number" + number + b"\x10source_timestamp" + now + b"\x0asource_gid\x10" + self.gid,
            "none": None,
        }[self.form]
        self.sender.put(payload, attachment=attachment)

    def wait_for_subscriber(self, present: bool = True) -> None:
        deadline = time.monotonic() + 30
        while self.probe.matching_status.matching != present:
            if time.monotonic() > deadline:
                raise TimeoutError("the subscriber did not come or go")
            time.sleep(0.01)


class Peer:
    def __init__(self) -> None:
        self.publishers: list[Publisher] = []
        self.kept: dict[str, Any] = {}
        self.inbox: list[Any] = []
        self.playing: dict[str, Publisher] = {}

    def advertise(self, **options: Any) -> dict[str, Any]:
        self.publishers.append(Publisher(**options))
        return {"publisher": len(self.publishers) - 1, "gid": self.publishers[-1].gid.hex()}

    def matched(self, publisher: int, present: bool = True, **_: Any) -> None:
        self.publishers[publisher].wait_for_subscriber(present)

    def send(self, publisher: int, count: int = 1, skip: int = 0, padding: int = 0, rate: float = 0,
             payload: str | None = None, **_: Any) -> int:
        """Sends Strings that start with their sequence number, after passing over `skip` numbers."""
        sender, start = self.publishers[publisher], time.monotonic()
        sender.sequence += skip
        for index in range(count):
            if rate:
                time.sleep(max(0, start + index / rate - time.monotonic()))
            sender.put(bytes.fromhex(payload) if payload else cdr_string(str(sender.sequence + 1) + " " * padding))
        return sender.sequence

    def withdraw(self, publisher: int, **_: Any) -> None:
        self.publishers[publisher].token.undeclare()

    def cache_as_before(self, publisher: int, **_: Any) -> None:
        """Before 0.2.3, rmw_zenoh's cache answered under the session's id."""
        key = str(self.publishers[publisher].probe.key_expr)
        self.kept[key] = SESSION.declare_queryable(
            f"{SESSION.info.zid()}/{key}", lambda query: query.reply(key, cdr_string("cached")), complete=True)

    def describe(self, domain: int, type: str, definition: str) -> None:
        """Serves `get_type_description` for the publishers' node. The type has an int8 and a std_msgs/Bool[<=2]."""
        package, response = "type_description_interfaces/msg/", "acme/msg/Response"
        store = store_with(response, f"bool successful\nstring failure_reason\n{package}TypeDescription type_description\n"
                                     f"{package}TypeSource[] type_sources\n{package}KeyValue[] extra_information")

        def new(name: str, *fields: Any) -> Any:
            return store.types[package + name](*fields)

        def described_type(name: str, *fields: tuple[str, int, int, str]) -> Any:
            return new("IndividualTypeDescription", name, [
                new("Field", field, new("FieldType", id, capacity, 0, nested), "") for field, id, capacity, nested in fields])

        description = new("TypeDescription", described_type(type, ("level", 2, 0, ""), ("flags", 97, 2, "std_msgs/msg/Bool")),
                          [described_type("std_msgs/msg/Bool", ("data", 15, 0, ""))])
        message = store.types[response](True, "", description, [new("TypeSource", type, "msg", definition)], [])
        name, service = "/robot/talker/get_type_description", "type_description_interfaces::srv::dds_::GetTypeDescription_"
        key = topic_keyexpr(domain, name, service, GET_TYPE_DESCRIPTION_HASH)
        self.kept[key] = SESSION.declare_queryable(
            key, lambda query: query.reply(key, bytes(store.serialize_cdr(message, response))), complete=True)
        node = NodeEntity(domain, str(SESSION.info.zid()), 0, "talker", "/robot")
        entity = EndpointEntity(node, 1, EntityKind.SERVICE, name, service, GET_TYPE_DESCRIPTION_HASH, "::,10:,:,:,,")
        self.token(endpoint_liveliness_keyexpr(entity))

    def hash_of(self, type: str, definition: str) -> str:
        return store_with(type, definition).hash_rihs01(type)

    def stamped_cdr(self, type: str, definition: str, sec: int, nanosec: int, fields: dict[str, Any]) -> str:
        store = store_with(type, definition)
        header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](sec, nanosec), "")
        return bytes(store.serialize_cdr(store.types[type](header=header, **fields), type)).hex()

    def fields_of(self, type: str, definition: str, payload: str) -> dict[str, Any]:
        return dataclasses.asdict(store_with(type, definition).deserialize_cdr(bytes.fromhex(payload), type))

    def play(self, domain: int, path: str, rate: float, first: int = 0, last: int | None = None,
             wait: bool = True) -> int:
        """Publishes a range of a recording's messages, and returns how many."""
        with open(path, "rb") as file:
            messages = list(make_reader(file).iter_messages())
        for schema, channel, _ in messages:
            if channel.topic not in self.playing:
                self.playing[channel.topic] = Publisher(domain, channel.topic, schema.name)
        for publisher in self.playing.values() if wait else []:
            publisher.wait_for_subscriber()
        start = time.monotonic()
        for index, (_, channel, message) in enumerate(messages[first:last]):
            time.sleep(max(0, start + index / rate - time.monotonic()))
            self.playing[channel.topic].put(message.data)
        return len(messages[first:last])

    # Plain Zenoh. Bytes travel as hex.

    def put(self, key: str, payload: str, attachment: str | None = None, repeat: int = 1,
            priority: str = "DATA", encoding: str | None = None) -> None:
        with SESSION.declare_publisher(key, congestion_control=zenoh.CongestionControl.BLOCK, encoding=encoding,
                                       priority=getattr(zenoh.Priority, priority)) as publisher:
            while not publisher.matching_status.matching:
                time.sleep(0.01)
            publisher.put(bytes.fromhex(payload) * repeat, attachment=attachment and bytes.fromhex(attachment))

    def delete(self, key: str) -> None:
        SESSION.delete(key, attachment=b"gone")

    def subscribe(self, key: str, history: bool = False) -> None:
        def keep(sample: zenoh.Sample) -> None:
            self.inbox.append(described(sample))

        self.kept[key] = SESSION.declare_subscriber(key, keep) if not history else zenoh.ext.declare_advanced_subscriber(
            SESSION, key, keep, history=zenoh.ext.HistoryConfig(detect_late_publishers=True))

    def received(self) -> list[Any]:
        return self.inbox

    def serve(self, key: str, mode: str) -> None:
        def answer(query: zenoh.Query) -> None:
            if mode == "never":
                self.kept[f"query {id(query)}"] = query
                return
            with query:
                if mode == "error":
                    query.reply_err(b"no good")
                else:
                    query.reply(key, query.payload, attachment=query.attachment)
                    query.reply(key, str(query.parameters))

        self.kept[key] = SESSION.declare_queryable(key, zenoh.handlers.Callback(answer, indirect=False))

    def query(self, selector: str, payload: str = "", attachment: str = "") -> list[Any]:
        replies = SESSION.get(selector, target=zenoh.QueryTarget.ALL_COMPLETE, timeout=5,
                              consolidation=zenoh.ConsolidationMode.NONE,
                              payload=bytes.fromhex(payload), attachment=bytes.fromhex(attachment))
        return [described(reply.ok) if reply.ok else reply.err.payload.to_string() for reply in replies]

    def token(self, key: str, alive: bool = True) -> None:
        if alive:
            self.kept[key] = SESSION.liveliness().declare_token(key)
        else:
            self.kept.pop(key).undeclare()

    def tokens(self, key: str) -> list[str]:
        return sorted({str(reply.ok.key_expr) for reply in SESSION.liveliness().get(key, timeout=5)})

    def intersects(self, pairs: list[list[str]]) -> list[bool]:
        canonical = zenoh.KeyExpr.autocanonize
        return [canonical(left).intersects(canonical(right)) for left, right in pairs]

    # ROS through the SDK, which is given every definition so that it fetches none.

    def sdk_options(self, domain: int, topic: str) -> dict[str, Any]:
        return {"topic": topic, "domain_id": domain, "msg_type": STRING, "msg_definition": "string data",
                "type_hash": TYPES.hash_rihs01(STRING), **ROUTER}

    def sdk_publish(self, domain: int, topic: str, texts: list[str]) -> None:
        publisher = self.kept[topic] = sdk.ROS2Publisher(**self.sdk_options(domain, topic))
        while not publisher.pub.matching_status.matching:
            time.sleep(0.01)
        for text in texts:
            publisher.publish(data=text)

    def sdk_subscribe(self, domain: int, topic: str) -> None:
        self.kept[topic] = sdk.ROS2Subscriber(
            callback=lambda message: self.inbox.append(message.data), **self.sdk_options(domain, topic))

    def sdk_topic(self, domain: int, topic: str) -> dict[str, Any] | None:
        info = sdk.get_topic_info(topic, domain_id=domain, verbose=True, timeout=5, **ROUTER)
        return info and dataclasses.asdict(info)

    def sdk_services(self, domain: int) -> list[Any]:
        return sdk.get_service_names_and_types(domain_id=domain, timeout=5, **ROUTER)

    def sdk_trigger(self, domain: int, name: str, hash: str) -> dict[str, Any] | None:
        client = self.kept[name] = sdk.ROS2ServiceClient(
            name, "std_srvs/srv/Trigger", "uint8 structure_needs_at_least_one_member", "bool success\nstring message",
            domain_id=domain, type_hash=hash, **ROUTER)
        while not client.querier.matching_status.matching:
            time.sleep(0.01)
        response = client.call(structure_needs_at_least_one_member=0)
        return response and {"success": response.success, "message": response.message}


def main() -> None:
    peer = Peer()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            answer = {"result": getattr(peer, method)(**arguments)}
        except Exception as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)
    os._exit(0)


main()
