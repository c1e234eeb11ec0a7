"""The benchmark behind `benches/run`. It needs Linux, Python 3.11 and GNU time."""
