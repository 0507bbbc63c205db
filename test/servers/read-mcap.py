"""Prints an MCAP file's messages as JSON, as Python's mcap reads them and as rosbags does."""

import base64
import json
import sys
from pathlib import Path

from mcap.reader import NonSeekingReader, SeekingReader
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore


def with_mcap(path: Path, reader_class: type) -> list[dict]:
    with path.open("rb") as file:
        return [
            {
                "topic": channel.topic,
                "type": schema and schema.name,
                "definition": schema and schema.data.decode(),
                "encoding": channel.message_encoding,
                "time": str(message.log_time),
                "publish_time": str(message.publish_time),
                "sequence": message.sequence,
                "payload": base64.b64encode(message.data).decode(),
            }
            for schema, channel, message in reader_class(file, validate_crcs=True).iter_messages()
        ]


def with_rosbags(path: Path) -> list[dict]:
    """Decodes each message with nothing but the file's own definitions."""
    store = get_typestore(Stores.EMPTY)
    messages = []
    with Reader(path) as reader:
        for connection in reader.connections:
            if connection.msgdef.data:
                store.register(get_types_from_msg(connection.msgdef.data, connection.msgtype))
        for connection, time, data in reader.messages():
            content = getattr(store.deserialize_cdr(data, connection.msgtype), "data", None)
            profiles = connection.ext.offered_qos_profiles
            messages.append(
                {
                    "topic": connection.topic,
                    "time": str(time),
                    "payload": base64.b64encode(data).decode(),
                    "text": content if isinstance(content, str) else None,
                    "bytes": content.tolist() if "UInt8Multi" in connection.msgtype else None,
                    "reliability": profiles[0].reliability.name,
                    "durability": profiles[0].durability.name,
                }
            )
    return messages


if __name__ == "__main__":
    target = Path(sys.argv[1])
    readings = {
        "indexed": lambda: with_mcap(target, SeekingReader),
        "streamed": lambda: with_mcap(target, NonSeekingReader),
        "rosbags": lambda: with_rosbags(target),
    }
    json.dump({name: readings[name]() for name in sys.argv[2:]}, sys.stdout)
