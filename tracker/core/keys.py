"""The first byte of every stored key, in RocksDB and on the changelog alike. Values are MessagePack."""

# Followed by a name.
PIPELINE = b"p"
# State for alerts that are about no pipeline: a feed's or a tracer's.
INTERNAL = b"i"

# Followed by the pipeline's name, a zero byte, and the time at which the block begins.
RUNS = b"r"
LANDINGS = b"l"
VERDICTS = b"v"
SPANS = b"s"
RESTORES = b"t"
HISTORIES = (RUNS, LANDINGS, VERDICTS, SPANS, RESTORES)

# Facts about the whole fleet. Every shard holds a copy, so that it can move to another worker alone.
SNOOZE = b"Z"
FEED = b"F"
EDGES = b"E"
UPSTREAM = b"U"
OPEN_LINEAGE_RUN = b"O"

# Followed by a sequence number: the alerts of one checkpoint.
ALERTS = b"a"
# The shard's format version, clock and input offsets. It is the last record of each checkpoint.
POSITION = b"#"


def end_of(prefix: bytes) -> bytes:
    """Greater than every key with this prefix: neither UTF-8 nor a time begins with this byte."""
    return prefix + b"\xff"
