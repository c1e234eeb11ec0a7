"""The partitioner on its own: text partitions, a look-up in a store, and the library."""

from collections.abc import Iterator

from ..goals import faster, memory_within, reads_at_most
from ..model import Entrant, Job, Match
from ..questions import DUCKDB, duckdb_lines, engine

PARTS = 64


def numbered(files: str) -> str:
    """Prints every record after its partition's number. `files` names partition $n, or $padded."""
    each = f'padded=$(printf %05d $n); cat "$WORK"/{files} | sed "s/^/$n /"'
    return f"for n in {{0..{PARTS - 1}}}; do {each}; done"


def records() -> Job:
    """An address mod 64 is its last octet mod 64, which the peers can work out cheaply."""
    ours = Entrant(
        "hashtally",
        f'hashtally partition --records --ips -n {PARTS} -m 256M -o "$WORK/parts" small-log.txt',
        tidy=numbered("parts/part-$padded.txt"),
    )
    program = f'{{ split($1, octet, "."); print > (work "/" octet[4] % {PARTS}) }}'
    awk = Entrant("awk", f"""\"$AWK" -v work="$WORK" '{program}' small-log.txt""", tidy=numbered("$n"))
    part = f"split_part(split_part(l, ' ', 1), '.', 4)::INTEGER % {PARTS}"
    sql = (
        f"COPY (SELECT l, {part} AS part FROM {duckdb_lines().replace('{input}', 'small-log.txt')})"
        " TO '$WORK/parts' (FORMAT csv, PARTITION_BY part, QUOTE '', ESCAPE '', HEADER false)"
    )
    duckdb = Entrant(DUCKDB, engine("duckdb", sql), Match.ROWS, tidy=numbered("parts/part=$n/*"))
    return Job("--records", ("small-log.txt",), ours, (awk, duckdb), (faster(3), memory_within(256)))


def look_up() -> Job:
    key = '"$(head -n 1 ips.txt)"'
    whole = Entrant("reading the store", 'cat "$SCRATCH"/store/* > /dev/null', Match.NOTHING, baseline=True)
    scan = Entrant("grep", f'printf "%s\\t%s\\n" "$(grep -cxF {key} ips.txt)" {key}', baseline=True)
    return Job(
        "look-up in a store",
        ("ips.txt",),
        Entrant("hashtally", f'hashtally count "$SCRATCH/store" --key {key}'),
        (whole, scan),
        (reads_at_most(0.01, whole.name),),
        prepare='hashtally partition --ips -m 256M -o "$SCRATCH/store" ips.txt',
    )


def push(scale: float) -> Job:
    integers = round(100_000_000 * scale)
    ours, unbounded = Entrant("hashtally", f'"$PUSH" counter {integers}'), f'"$PUSH" map {integers}'
    return Job("library push", (), ours, (Entrant("FxHashMap", unbounded),), (faster(2), memory_within(256)))


def jobs(scale: float) -> Iterator[Job]:
    yield from (records(), look_up(), push(scale))
