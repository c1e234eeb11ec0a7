"""Runs one query in one peer: `engine.py clickhouse|duckdb|polars QUERY [MEMORY_MIB]`.

This runs in the peers' environment. It writes the answer to $OUTPUT, and the clock before and after the
query to $CLOCK, so that a peer is not charged for starting Python or loading its library.
"""

import json
import os
import sys
import time
from collections.abc import Callable

Query = Callable[[], object]

CORES = len(os.sched_getaffinity(0))
OUTPUT = os.environ["OUTPUT"]
TEMP = os.environ["TMPDIR"]


def clickhouse(sql: str, memory: int | None) -> Query:
    from chdb import session

    # Half of the limit is what ClickHouse advises, as merging needs the rest; 0 means never.
    spill_at = (memory or 0) << 19
    settings = {
        "max_threads": CORES,
        "max_bytes_before_external_group_by": spill_at,
        "max_bytes_before_external_sort": spill_at,
        "max_bytes_ratio_before_external_group_by": 0,
        "max_bytes_ratio_before_external_sort": 0,
        "storage_file_read_method": "'pread'",
        "output_format_json_escape_forward_slashes": 0,
        "output_format_json_quote_64bit_integers": 0,
        "output_format_pretty_max_rows": 1 << 40,
        "format_custom_escaping_rule": "'Raw'",
        "format_custom_field_delimiter": "','",
    }
    database = session.Session(f"{TEMP}/clickhouse")
    database.query("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
    return lambda: database.query(sql.replace("$OUTPUT", OUTPUT))


def duckdb(sql: str, memory: int | None) -> Query:
    from duckdb import connect

    config = {"threads": CORES, "temp_directory": TEMP, "preserve_insertion_order": False}
    config |= {"autoinstall_known_extensions": False, "memory_limit": f"{memory or 1 << 30}MiB"}
    database = connect(config=config)
    database.execute("SET enable_progress_bar = false")
    return lambda: database.execute(sql.replace("$OUTPUT", OUTPUT).replace("$WORK", os.environ["WORK"]))


def polars(request: str, memory: int | None) -> Query:
    if memory:
        os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(memory)
    import polars as pl

    path, key, top = json.loads(request)
    line = pl.col("line")
    keys = {
        "line": line,
        "commas": line.str.split(",").explode(),
        "spaces": line.str.split(" ").explode(),
        "words": line.str.to_lowercase().str.extract_all("[a-z0-9]+(?:'[a-z0-9]+)*").explode(),
        "field 1": line.str.splitn(" ", 2).struct[0],
        "field 7": line.str.splitn(" ", 8).struct[6],
    }
    lines = pl.scan_csv(path, has_header=False, separator="\x01", quote_char=None, schema={"line": pl.String})
    counts = lines.select(k=keys[key]).group_by("k").len("c").select("c", "k")
    counts = counts.filter(pl.col("k").str.contains("[a-z]") if key == "words" else pl.col("k") != "")
    if top:
        counts = counts.top_k(top, by="c")
    rows = counts.sort(["c", "k"], descending=[True, False])
    return lambda: rows.sink_csv(OUTPUT, include_header=False, separator="\t", quote_style="never")


def read_clock() -> None:
    with open(os.environ["CLOCK"], "a") as clock:
        clock.write(f"{time.monotonic()}\n")


if __name__ == "__main__":
    engine = {"clickhouse": clickhouse, "duckdb": duckdb, "polars": polars}[sys.argv[1]]
    query = engine(sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else None)
    read_clock()
    query()
    read_clock()
    # The answer is written, and freeing large tables one by one would only lengthen the benchmark.
    os._exit(0)
