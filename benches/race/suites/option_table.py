"""A question for each option that the headline and the forms leave out, with the peers' queries for it."""

from dataclasses import dataclass, field

from . import questions
from .questions import BIGRAMS, BY_MINUTE, GROUPS, MINUTE, NUMBERED, PARQUET, TOP_PER, Table, lines


@dataclass(frozen=True)
class Option:
    """In a query `{t}` is the table. There, in `keys` and in `verb`, `{old}` is the older URLs."""

    name: str
    table: Table
    # The options that a store remembers.
    keys: str
    duckdb: str
    # The DuckDB query, unless it is given.
    clickhouse: str | None = None
    # A DuckDB query that prints as hashtally does, where the timed ones do not.
    exact: str | None = None
    # The members of the library's `Report`, each of which is also a flag.
    report: dict[str, int | list[str]] = field(default_factory=lambda: {"top": 10})
    verb: str = "count"
    # The options of a store that can answer `keys`, where it cannot well be made with them.
    stored: str | None = None
    # Whether the input can be piped and compressed.
    streams: bool = True
    # The tight budget in MiB: the least there is, unless some route refuses that.
    tight: int = 16


LOG = questions.LOG.at("log-1gb.txt")
URLS, OLD_URLS = lines("urls-1gb.txt"), lines("old-urls-1gb.txt")
LOGS = Table("logs", *(query.replace(LOG.file, "logs/x*") for query in (LOG.clickhouse, LOG.duckdb)))
SYSLOG, ALB, LOGFMT = lines("syslog.txt"), lines("alb.txt"), lines("logfmt.txt")
ORDERS = Table(
    "orders.json",
    "file('orders.json', JSONEachRow, 'status String, items Array(Tuple(sku String))')",
    "read_json('orders.json', format = 'array',"
    " columns = {status: 'VARCHAR', items: 'STRUCT(sku VARCHAR)[]'})",
)
DUMP = Table(
    "dump.tsv",
    "file('dump.tsv', TSVRawWithNames, 'time String, url String, status String, price String, agent String')",
    "read_csv('dump.tsv', delim = e'\\t', quote = '', escape = '', header = true, all_varchar = true)",
)

TOP = "SELECT count(*) AS c, %s AS k FROM {t} WHERE %s GROUP BY k ORDER BY c DESC, k LIMIT 10"
BY_MEASURE = "SELECT count(*), %s, id3 FROM {t} GROUP BY id3 ORDER BY %s DESC, id3 LIMIT 10"


def top(name: str, table: Table, keys: str, key: str, clickhouse_key: str | None = None) -> Option:
    """The ten commonest of an expression."""
    return Option(name, table, keys, TOP % (key, "true"), TOP % (clickhouse_key or key, "true"))


def piece(separator: str, number: int, text: str = "l") -> tuple[str, str]:
    return (
        f"split_part({text}, '{separator}', {number})",
        f"splitByChar('{separator}', {text}, {number})[{number}]",
    )


def addresses(name: str, keys: str, text: str, number: str, suffix: str = "") -> Option:
    """The ten commonest of an address, which ClickHouse counts as a number."""
    by_value = "ORDER BY c DESC, string_split(k, '.')[:3]::INTEGER[], length(k), k"
    exact = (TOP % (f"{text} || '{suffix}'", "true")).replace("ORDER BY c DESC, k", by_value)
    return Option(name, LOG, keys, TOP % (text, "true"), TOP % (number, "true"), exact)


def minutes(name: str, keys: str, printed: str) -> Option:
    clickhouse = BY_MINUTE % "parseDateTime(text, '%d/%b/%Y:%H:%i')"
    return Option(
        name, LOG, keys, BY_MINUTE % MINUTE, clickhouse, BY_MINUTE % f"strftime({printed})", report={}
    )


def condition(name: str, ours: str, duckdb: str, clickhouse: str | None = None) -> Option:
    keys = f"--log -f path --where '{ours}'"
    return Option(f"--where {name}", LOG, keys, TOP % ("path", duckdb), TOP % ("path", clickhouse or duckdb))


def measure(
    flags: str, duckdb: str, exact: str, clickhouse: str | None = None, adds_up: bool = True
) -> Option:
    """The top ten of 200,000 groups by a measure. `exact` prints it from decimals."""
    column = flags.split()[-1].rpartition(":")[2]
    return Option(
        flags.split()[0],
        GROUPS,
        f"--csv -f id3 {flags}",
        BY_MEASURE % (duckdb, duckdb),
        BY_MEASURE % (clickhouse or duckdb, clickhouse or duckdb),
        BY_MEASURE % (exact, f"({exact})::DECIMAL(38, 18)"),
        stored=None if adds_up else f"--csv -f id3,{column}",
    )


def records(verb: str, duckdb: str, exact: str, clickhouse: str | None = None) -> Option:
    """Only the query that checks the answer keeps the order of the input."""
    return Option(verb.removesuffix(" {old}"), URLS, "", duckdb, clickhouse, exact, report={}, verb=verb)


def joined(flag: str, kind: str) -> Option:
    query = f"SELECT l FROM %s AS new %s {kind} JOIN {{old}} AS old USING (l)"
    exact = query % (NUMBERED, "") + " ORDER BY place"
    return records(f"filter {flag} {{old}}", query % ("{t}", ""), exact, query % ("{t}", "LEFT"))


def changes(flags: str, having: str) -> Option:
    both = "SELECT l, 1 AS before, 0 AS after FROM {old} UNION ALL SELECT l, 0, 1 FROM {t}"
    query = (
        f"SELECT sum(after) - sum(before) AS change, sum(before) AS was, sum(after) AS now, l FROM ({both})"
        f" GROUP BY l HAVING {having} ORDER BY abs(change) DESC, l LIMIT 10"
    )
    return Option(f"diff {flags}".strip(), URLS, "", query, verb=f"diff {flags} {{old}}")


def escaped(style: str) -> Option:
    """The peers count the cells as they are written, and only then take out the backslashes."""
    query = f"SELECT c, replace(k, %s(92), '') FROM ({TOP % ('agent', 'true')}) ORDER BY c DESC, k"
    return Option(
        f"--quoting {style}", DUMP, f"--csv --quoting {style} -f agent", query % "chr", query % "char"
    )


NGINX = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
    ' "$http_referer" "$http_user_agent"'
)
SUBNET = "rtrim(client, '0123456789')", "bitShiftRight(toUInt32(toIPv4(client)), 8)", "0/24"
DISTINCT = "SELECT l FROM {t} GROUP BY l"
IN_ORDER = f"SELECT l FROM {NUMBERED} GROUP BY l %s ORDER BY %s(place)"
REPEATED = "(SELECT l, count(*) AS c FROM {t} GROUP BY l HAVING c > 1)"
BY_DAY = (
    "SELECT c, %s AS day FROM (SELECT count(*) AS c, left(time, 11) AS text FROM {t} GROUP BY text)"
    " ORDER BY day"
)
BY_STATUS_SUM = "SELECT count(*), %s, status FROM {t} GROUP BY status ORDER BY %s DESC, status LIMIT 10"
PRICE = "sum(replace(price, ',', '.')::DECIMAL(18, 2))"

OPTIONS = [
    # Typed fields.
    top(":int", GROUPS, "--csv -f id6:int", "id6"),
    addresses(":ip", "--log -f client:ip", "client", "toIPv4(client)"),
    addresses(":/24", "--log -f client:/24", *SUBNET),
    addresses("--subnet", "--ips --subnet 24", *SUBNET),
    top(":host", URLS, "-f 0:host", piece("/", 3)[0], "domain(l)"),
    top(":path", LOG, "--log -f url:path", "path"),
    top(":lower", LOG, "--log -f path:lower", "lower(path)"),
    minutes(":minute", "--log -f time:minute,status", f"{MINUTE}, '%Y-%m-%dT%H:%MZ'"),
    minutes(
        "--time-zone",
        "--log -f time:minute,status --time-zone Asia/Tokyo",
        f"{MINUTE} + INTERVAL 9 HOUR, '%Y-%m-%dT%H:%M+09:00'",
    ),
    Option(
        "--time-format",
        DUMP,
        "--csv --quoting none -f time:day --time-format %d/%b/%Y:%H:%M:%S",
        BY_DAY % "strptime(text, '%d/%b/%Y')::DATE",
        BY_DAY % "toDate(parseDateTime(text, '%d/%b/%Y'))",
        report={},
    ),
    top(
        "--missing",
        URLS,
        "-d / -f 7 --missing none",
        *(f"coalesce(nullif({key}, ''), 'none')" for key in piece("/", 7)),
    ),
    # Conditions.
    condition("number", "status>=300", "status >= 300"),
    condition("time", "time<00:30", "substring(stamp, 14, 5) < '00:30'"),
    condition(
        "range",
        "client=0.0.0.0/1",
        f"{piece('.', 1, 'client')[0]}::INTEGER < 128",
        "toIPv4(client) < toIPv4('128.0.0.0')",
    ),
    # Measures.
    measure("--sum v3", "sum(v3)", "plain(sum(v3))"),
    measure("--min v3", "min(v3)", "plain(min(v3))"),
    measure("--max v3", "max(v3)", "plain(max(v3))"),
    measure("--mean v3", "avg(v3)", "mean_of(v3)"),
    measure(
        "--median v3",
        "median(v3)",
        "plain(median(v3::DECIMAL(18, 7)))",
        "quantileExactInclusive(0.5)(v3)",
        adds_up=False,
    ),
    measure(
        "--percentile 90:v3",
        "quantile_cont(v3, 0.9)",
        "plain(quantile_cont(v3::DECIMAL(18, 7), 0.9))",
        "quantileExactInclusive(0.9)(v3)",
        adds_up=False,
    ),
    measure("--distinct id4", "count(DISTINCT id4)", "count(DISTINCT id4)", adds_up=False),
    Option(
        "--decimal, --round",
        DUMP,
        "--csv --quoting none --decimal comma -f status --sum price",
        BY_STATUS_SUM % (PRICE, PRICE),
        BY_STATUS_SUM % (f"toDecimalString({PRICE}, 2)", PRICE),
        report={"top": 10, "round": 2},
    ),
    # Groups and lists.
    Option(
        "--per",
        LOG,
        "--log -f status,path",
        TOP_PER.duckdb,
        TOP_PER.clickhouse,
        report={"top": 3, "per": ["status"]},
    ),
    Option(
        "--each",
        GROUPS,
        "--csv --each id1,id2,id3",
        "SELECT count(*) AS c, if(id1 NOTNULL, 'id1', if(id2 NOTNULL, 'id2', 'id3')) AS name,"
        " coalesce(id1, id2, id3) AS k FROM {t} GROUP BY GROUPING SETS (id1, id2, id3)"
        " QUALIFY rank() OVER (PARTITION BY name ORDER BY c DESC, k) <= 3 ORDER BY name, c DESC, k",
        "SELECT count(*) AS c, name, k FROM {t} ARRAY JOIN ['id1', 'id2', 'id3'] AS name,"
        " [id1, id2, id3] AS k GROUP BY name, k ORDER BY name, c DESC, k LIMIT 3 BY name",
        report={"top": 3},
    ),
    Option(
        "--ngrams",
        BIGRAMS.table,
        "--words --ngrams 2",
        BIGRAMS.duckdb,
        BIGRAMS.clickhouse,
        BIGRAMS.exact,
        tight=20,
    ),
    Option(
        "--max-count",
        URLS,
        "",
        "SELECT count(*) AS c, l FROM {t} GROUP BY l HAVING c <= 5 ORDER BY c DESC, l LIMIT 10",
        report={"top": 10, "max_count": 5},
    ),
    Option(
        "--only-keys",
        URLS,
        "--only-keys {old}",
        TOP % ("l", "l IN (SELECT l FROM {old})"),
        stored="",
    ),
    # Records and changes.
    records("dedup", DISTINCT, IN_ORDER % ("", "min")),
    records("filter --keep last", DISTINCT, IN_ORDER % ("", "max")),
    records(
        "filter --keep unique", f"{DISTINCT} HAVING count(*) = 1", IN_ORDER % ("HAVING count(*) = 1", "min")
    ),
    records(
        "filter --keep repeated",
        f"SELECT l FROM (SELECT l, unnest(range(c)) FROM {REPEATED})",
        f"SELECT l FROM {NUMBERED} SEMI JOIN {REPEATED} USING (l) ORDER BY place",
        f"SELECT l FROM {REPEATED} ARRAY JOIN range(c) AS copy",
    ),
    joined("--in", "SEMI"),
    joined("--not-in", "ANTI"),
    changes("", "change != 0"),
    changes("--only new", "was = 0"),
    # Inputs.
    top("--log-format nginx", LOG, f"--log-format '{NGINX}' -f path", "path"),
    top("--log-format alb", ALB, "--log-format alb -f status", *piece(" ", 9)),
    top("--log-format syslog", SYSLOG, "--log-format syslog -f host", *piece(" ", 4)),
    top(
        "--logfmt",
        LOGFMT,
        "--logfmt -f status",
        "split_part(split_part(l, ' status=', 2), ' ', 1)",
        "extract(l, ' status=([^ ]*)')",
    ),
    top("--json array", ORDERS, "--json -f status", "status"),
    Option(
        "--json items[]",
        ORDERS,
        "--json -f 'items[].sku'",
        (TOP % ("item.sku", "true")).replace("{t}", "(SELECT unnest(items) AS item FROM {t})"),
        TOP % ("arrayJoin(items.sku)", "true"),
    ),
    top("--quoting none", DUMP, "--csv --quoting none -f url", "url"),
    escaped("backslash"),
    escaped("backslash-only"),
    Option("directory, --glob", LOGS, "--glob 'x*' --log -f path", TOP % ("path", "true"), streams=False),
    Option(
        "Parquet", PARQUET, "-f id3 --sum v1", BY_MEASURE % ("sum(v1)", "sum(v1)"), streams=False, tight=24
    ),
]
