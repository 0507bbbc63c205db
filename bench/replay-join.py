"""replay-join.py OUTPUT COUNT RECORDING…: the recordings end to end, over and over, up to COUNT messages.

Payloads stay as they are. Log and publish times move, so that each part starts a second after the last.
"""

import itertools
import sys

from mcap.reader import make_reader
from mcap.writer import Writer

SECOND = 10**9


def messages(paths: list[str]):
    end = None
    for path in itertools.cycle(paths):
        with open(path, "rb") as file:
            reader = make_reader(file)
            times = reader.get_summary().statistics
            shift = 0 if end is None else end + SECOND - times.message_start_time
            end = times.message_end_time + shift
            for schema, channel, message in reader.iter_messages():
                yield schema, channel, message, shift


def main(output: str, count: str, *paths: str) -> None:
    schemas, channels = {}, {}
    with open(output, "wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        for schema, channel, message, shift in itertools.islice(messages(list(paths)), int(count)):
            kind = (schema.name, schema.encoding, schema.data)
            if kind not in schemas:
                schemas[kind] = writer.register_schema(*kind)
            key = (channel.topic, channel.message_encoding, schemas[kind])
            if key not in channels:
                channels[key] = writer.register_channel(*key, channel.metadata)
            writer.add_message(
                channels[key], message.log_time + shift, message.data, message.publish_time + shift, message.sequence
            )
        writer.finish()


main(*sys.argv[1:])
