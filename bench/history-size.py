"""history-size.py FILE prints the size of the same messages as Python's mcap writes them, in zstd chunks."""

import io
import sys

from mcap.reader import make_reader
from mcap.writer import Writer

output = io.BytesIO()
writer = Writer(output)
writer.start(profile="ros2")
schemas, channels = {}, {}
with open(sys.argv[1], "rb") as file:
    for schema, channel, message in make_reader(file).iter_messages(log_time_order=False):
        if schema.id not in schemas:
            schemas[schema.id] = writer.register_schema(schema.name, schema.encoding, schema.data)
        if channel.id not in channels:
            channels[channel.id] = writer.register_channel(channel.topic, "cdr", schemas[schema.id])
        writer.add_message(channels[channel.id], message.log_time, message.data, message.publish_time, message.sequence)
writer.finish()
print(output.tell())
