"""Times a command with its child processes, and makes large tables to run it on."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float  # At the peak, over all processes, with shared pages counted once (Linux's PSS).

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure(*command, every=0.25):
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        root = psutil.Process(child.pid)
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_full_info().pss for each in [root, *root.children(recursive=True)])
                )
            with suppress(subprocess.TimeoutExpired):
                child.wait(every)
        if child.returncode:
            raise SystemExit(child.stderr.read().decode())
    return Usage(time.perf_counter() - start, peak / 1e6)


def harness(*arguments, every=0.25):
    return measure(sys.executable, "-m", "harness.run", *arguments, every=every)


def write_table(path, rows):
    """Thirty columns: an id, 24 of numbers, 4 of categories, and a binary target `y`."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 24)).round(4)).add_prefix("x")
    for number in range(4):
        table[f"c{number}"] = random.choice(["north", "south", "east", "west"], rows)
    signal = table.x0 + table.x1 * table.x2 + (table.c0 == "north") + random.normal(size=rows)
    table["x3"] = table.x3.mask(random.random(rows) < 0.05)
    table = table.assign(id=np.arange(rows), y=(signal > 0).astype(int))
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path
