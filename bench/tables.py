"""tables.py RECORDING FOLDER: every topic as a Parquet file with the columns of dc-engine, by rosbags and pyarrow."""

import sys
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype

ROWS_PER_GROUP = 20_000
TYPES = {"bool": pa.bool_(), "byte": pa.uint8(), "char": pa.uint8(), "string": pa.string()}
TIMES = {"builtin_interfaces/msg/Time": pa.timestamp("ns"), "builtin_interfaces/msg/Duration": pa.int64()}


def columns(types, kind, detail, path=()):
    """The name, the Arrow type and the getter of each column below a field."""
    name = ".".join(path)
    get = attrgetter(name) if path else lambda value: value
    if kind == Nodetype.BASE:
        yield name, TYPES.get(detail[0]) or getattr(pa, detail[0])(), get
    elif kind == Nodetype.NAME and detail in TIMES:
        yield name, TIMES[detail], lambda value: (time := get(value)).sec * 10**9 + time.nanosec
    elif kind == Nodetype.NAME:
        for field, node in types.fielddefs[detail][1]:
            yield from columns(types, *node, (*path, field))
    elif detail[0][0] == Nodetype.BASE and detail[0][1][0] in ("uint8", "byte", "char"):
        yield name, pa.binary(), lambda value: get(value).tobytes()
    elif detail[0][0] == Nodetype.BASE:
        yield name, pa.list_(next(columns(types, *detail[0]))[1]), get
    else:
        for inner, arrow, of in columns(types, *detail[0]):
            yield f"{name}.{inner}".rstrip("."), pa.list_(arrow), lambda value, of=of: [of(item) for item in get(value)]


class Table:
    def __init__(self, path, types, message_type):
        self.columns = list(columns(types, Nodetype.NAME, message_type))
        self.schema = pa.schema([("time", pa.timestamp("ns")), *((name, arrow) for name, arrow, _ in self.columns)])
        self.writer = pq.ParquetWriter(path, self.schema, compression="zstd")
        self.times, self.messages = [], []

    def flush(self):
        values = [self.times, *(list(map(get, self.messages)) for _, _, get in self.columns)]
        self.writer.write_table(pa.table([pa.array(one, field.type) for one, field in zip(values, self.schema)], schema=self.schema))
        self.times, self.messages = [], []


def main(recording: str, folder: str) -> None:
    tables = {}
    with AnyReader([Path(recording)]) as reader:
        for connection, time, data in reader.messages():
            table = tables.get(connection.topic)
            if table is None:
                path = f"{folder}/out{connection.topic.replace('/', '.')}.parquet"
                table = tables[connection.topic] = Table(path, reader.typestore, connection.msgtype)
            table.times.append(time)
            table.messages.append(reader.deserialize(data, connection.msgtype))
            if len(table.times) == ROWS_PER_GROUP:
                table.flush()
    for table in tables.values():
        table.flush()
        table.writer.close()


main(*sys.argv[1:])
