"""Cyclone DDS under ROS names, steered as ros-node.py is. Like a Humble node, it has no type hashes."""

import base64
import json
import os
import sys
import threading
import time
from dataclasses import dataclass

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic


@dataclass
class String(IdlStruct, typename="std_msgs::msg::dds_::String_"):
    data: str


@dataclass
class Image(IdlStruct, typename="sensor_msgs::msg::dds_::Image_"):
    stamp: types.array[types.uint32, 2]
    frame_id: str
    height: types.uint32
    width: types.uint32
    encoding: str
    is_bigendian: types.uint8
    step: types.uint32
    data: types.sequence[types.uint8]


@dataclass
class Range(IdlStruct, typename="sensor_msgs::msg::dds_::Range_"):
    """Humble's, which has no variance."""

    stamp: types.array[types.uint32, 2]
    frame_id: str
    radiation_type: types.uint8
    limits: types.array[types.float32, 3]
    range: types.float32


@dataclass
class Request(IdlStruct, typename="std_srvs::srv::dds_::Trigger_Request_"):
    """rmw_cyclonedds puts the client's id and the request's number before each message of a service."""

    client: types.uint64
    number: types.int64
    placeholder: types.uint8


@dataclass
class Response(IdlStruct, typename="std_srvs::srv::dds_::Trigger_Response_"):
    client: types.uint64
    number: types.int64
    success: bool
    message: str


@dataclass
class Gid(IdlStruct):
    data: types.array[types.uint8, 24]


@dataclass
class NodeInfo(IdlStruct):
    namespace: str
    name: str
    readers: types.sequence[Gid]
    writers: types.sequence[Gid]


@dataclass
class Nodes(IdlStruct, typename="rmw_dds_common::msg::dds_::ParticipantEntitiesInfo_"):
    """Humble's, with ids of 24 bytes."""

    gid: Gid
    nodes: types.sequence[NodeInfo]


TYPES = {"std_msgs/msg/String": String, "sensor_msgs/msg/Image": Image, "sensor_msgs/msg/Range": Range}
participant = DomainParticipant(int(os.environ.get("ROS_DOMAIN_ID", 0)))
writers, readers, counts, heard = {}, {}, {}, {}


def qos_of(best_effort=False, latched=False, keep_all=False, depth=10):
    history = Policy.History.KeepAll if keep_all else Policy.History.KeepLast(depth)
    reliability = Policy.Reliability.BestEffort if best_effort else Policy.Reliability.Reliable(60 * 10**9)
    durable = [Policy.Durability.TransientLocal, Policy.DurabilityService(0, history, -1, -1, -1)] if latched else []
    return Qos(history, reliability, Policy.DataRepresentation(use_cdrv0_representation=True), *durable)


def endpoint(kind, name, type, **qos):
    return kind(participant, Topic(participant, name, type), qos_of(**qos))


def wait_until(condition):
    end = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.01)
    return result


def take(reader):
    return [sample for sample in reader.take(1000) if sample.sample_info.valid_data]


def advertise(topic, type="std_msgs/msg/String", **qos):
    writers[topic] = endpoint(DataWriter, f"rt{topic}", TYPES[type], **qos)


def await_reader(topic):
    wait_until(lambda: writers[topic].get_publication_matched_status().current_count)


def publish(topic, values):
    is_range = "range" in values
    writers[topic].write(Range([0, 0], "", 0, [0, 0, 9], values["range"]) if is_range else String(**values))


def count(topics, times, hz, size=0):
    pixels = (bytes(range(251)) * (size // 251 + 1))[:size]
    start, longest = time.monotonic(), 0
    for index in range(times):
        time.sleep(max(0, start + index / hz - time.monotonic()))
        for topic in topics:
            counts[topic] = number = counts.get(topic, 0) + 1
            is_image = writers[topic].topic.data_type is Image
            message = Image([0, 0], "", number, 0, "", 0, 0, pixels) if is_image else String(str(number).ljust(size))
            began = time.monotonic()
            writers[topic].write(message)
            longest = max(longest, time.monotonic() - began)
    return longest


def subscribe(topic, type="std_msgs/msg/String", **qos):
    heard[topic] = []
    readers[topic] = endpoint(DataReader, f"rt{topic}", TYPES[type], **{"depth": 10000, **qos})


def received(topic):
    heard[topic].extend(take(readers[topic]))
    return [base64.b64encode(sample.serialize()).decode() for sample in heard[topic]]


def serve(service):
    requests = endpoint(DataReader, f"rq{service}Request", Request)
    replies = endpoint(DataWriter, f"rr{service}Reply", Response)

    def answer():
        while not time.sleep(0.01):
            for request in take(requests):
                replies.write(Response(request.client, request.number, True, "pong"))

    threading.Thread(target=answer, daemon=True).start()


def call(service):
    replies = endpoint(DataReader, f"rr{service}Reply", Response)
    requests = endpoint(DataWriter, f"rq{service}Request", Request)
    wait_until(lambda: requests.get_publication_matched_status().current_count and replies.get_subscription_matched_status().current_count)
    requests.write(Request(77, 5, 0))
    [reply] = wait_until(lambda: take(replies))
    assert (reply.client, reply.number) == (77, 5)
    return {"success": reply.success, "message": reply.message}


def join_graph():
    """Lists the writers so far under this node's name."""
    def gid(entity):
        return Gid(entity.guid.bytes + bytes(8))

    node = NodeInfo("/", sys.argv[1], [], [gid(writer) for writer in writers.values()])
    readers["graph"] = endpoint(DataReader, "ros_discovery_info", Nodes, latched=True, keep_all=True)
    writers["graph"] = endpoint(DataWriter, "ros_discovery_info", Nodes, latched=True, depth=1)
    writers["graph"].write(Nodes(gid(participant), [node]))


def nodes():
    heard.setdefault("graph", []).extend(take(readers["graph"]))
    return [node.namespace.rstrip("/") + "/" + node.name for message in heard["graph"] for node in message.nodes]


for line in sys.stdin:
    method, arguments = json.loads(line)
    try:
        print(json.dumps({"result": globals()[method](**arguments)}), flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
