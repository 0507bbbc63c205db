"""Answers a JSON list of requests on standard input: {"sql": …} with DuckDB, {"arrow": PATH} with pyarrow.

64-bit integers and times come back as digits, bytes as hex, and floats that JSON lacks by name.
"""

import json
import math
import sys

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet


def without_times(kind):
    if pa.types.is_list(kind):
        return pa.list_(without_times(kind.value_type))
    return pa.int64() if pa.types.is_timestamp(kind) else kind


def plain(value):
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else value


def type_name(kind):
    if pa.types.is_list(kind):
        return f"list<{type_name(kind.value_type)}>"
    return str(pa.string() if kind == pa.large_string() else kind)


def answer(request):
    if "sql" in request:
        table = pa.table(duckdb.sql(request["sql"]))
    elif request["arrow"].endswith(".csv"):
        options = pa.csv.ParseOptions(newlines_in_values=True)
        table = pa.csv.read_csv(request["arrow"], parse_options=options)
    else:
        table = pa.parquet.read_table(request["arrow"])
    table.validate(full=True)
    types = {field.name: type_name(field.type) for field in table.schema}
    cast = lambda column: column.cast(without_times(column.type))
    columns = [plain(cast(column).to_pylist()) for column in table.columns]
    return {"types": types, "rows": [dict(zip(types, row)) for row in zip(*columns)]}


json.dump([answer(request) for request in json.load(sys.stdin)], sys.stdout, default=str)
