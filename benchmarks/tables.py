"""Reading large tables, each time in a process of its own so that its peak memory shows."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

ROWS = 10**7
LOG = f"""SELECT 'arm ' || hash(n) % 10 AS arm, (hash(n, 1) % 20 = 0)::INTEGER AS reward,
    (1 + hash(n, 2) % 999999) / 1e6 AS propensity FROM range({ROWS}) AS rows(n)"""
FORMATS = {"log.csv": "csv", "log.csv.gz": "csv", "log.parquet": "parquet", "log.jsonl": "json"}
# All give a code per arm and two float64 columns. Only the first checks what the cells hold.
READERS = {
    "torchbandit": (
        "from torchbandit.data import read",
        "table = read(path)\n"
        "kept = table.labels('arm'), table.numbers('reward'), table.numbers('propensity')",
    ),
    "pandas": (
        "import pandas",
        "kept = pandas.read_csv(path, dtype={'arm': 'category', 'reward': float})",
    ),
}
MEASURE = """
import json, resource, sys, time
{0}
path, began = sys.argv[1], time.perf_counter()
{1}
print(json.dumps([time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]))
"""
# A child starts with its parent's peak, so a small process stands in between.
BETWEEN = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"


def tables():
    """A log of ten million rows and three columns. Imports count for the memory, not the time."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        for name, kind in FORMATS.items():
            path = Path(folder, name)
            database.execute(f"COPY ({LOG}) TO $1 (FORMAT {kind})", [str(path)])
            seconds, peak = _measured("torchbandit", path)
            peer = _measured("pandas", path)[0] if kind == "csv" else None
            yield {
                "file": name,
                "size, MB": f"{path.stat().st_size / 1e6:.0f}",
                "seconds": f"{seconds:.1f}",
                "peak memory, GB": f"{peak / 1e9:.2f}",
                "time / pandas's": f"{seconds / peer:.1f}" if peer else "",
            }
            path.unlink()


def _measured(reader, path):
    command = [sys.executable, "-c", BETWEEN, "-c", MEASURE.format(*READERS[reader]), path]
    seconds, peak = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)
