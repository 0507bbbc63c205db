"""replay.py RECORDING DATABASE: every message as JSON into SQLite, with the columns and indexes of dc-engine."""

import base64
import hashlib
import json
import socket
import sqlite3
import sys

import numpy
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

ROWS_PER_COMMIT = 5000


def plain(value: object) -> object:
    if isinstance(value, numpy.ndarray):
        return base64.b64encode(value).decode() if value.dtype == numpy.uint8 else value.tolist()
    # Constants and the name of the type are among its attributes too.
    return {name: field for name, field in vars(value).items() if name[0].islower()}


to_json = json.JSONEncoder(default=plain, separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def attributes(schema, channel, message, digest: str) -> str:
    return to_json(
        {
            "topic": channel.topic,
            "mcap.topic": channel.topic,
            "mcap.channel_id": str(channel.id),
            "mcap.message_encoding": channel.message_encoding,
            "mcap.schema_name": schema.name,
            "mcap.schema_encoding": schema.encoding,
            "mcap.schema_hash": digest,
            "mcap.sequence": str(message.sequence),
            "mcap.log_time": str(message.log_time),
            "mcap.publish_time": str(message.publish_time),
        }
    )


def main(recording: str, path: str) -> None:
    origin = socket.gethostname()
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE records (id TEXT PRIMARY KEY, origin TEXT, topic TEXT, time INTEGER, attrs TEXT, data TEXT)"
    )
    database.execute("CREATE INDEX by_topic ON records (topic, time)")
    types = get_typestore(Stores.EMPTY)
    digests = {}
    rows = []

    def commit() -> None:
        with database:
            database.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)", rows)
        rows.clear()

    with open(recording, "rb") as file:
        reader = make_reader(file)
        for schema in reader.get_summary().schemas.values():
            types.register(get_types_from_msg(schema.data.decode(), schema.name))
            content = to_json([schema.name, schema.encoding, schema.data.decode(), None])
            digests[schema.id] = hashlib.sha256(content.encode()).hexdigest()
        for index, (schema, channel, message) in enumerate(reader.iter_messages()):
            data = to_json(types.deserialize_cdr(message.data, schema.name))
            attrs = attributes(schema, channel, message, digests[schema.id])
            rows.append((f"{index:012}", origin, channel.topic, message.log_time, attrs, data))
            if len(rows) == ROWS_PER_COMMIT:
                commit()
    commit()
    database.close()


main(*sys.argv[1:])
