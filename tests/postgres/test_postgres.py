"""The exported SQL in a real PostgreSQL. `make test-postgres` finds one, and sets POSTGRES_BIN."""

import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from harness.base.sql_text import quoted_name
from tests.sql_cases import CASES, assert_same, exported_case

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TYPES = {"f": "double precision", "i": "bigint", "b": "boolean", "M": "timestamp"}


@pytest.fixture(scope="module")
def psql():
    """Starts a server that listens only on a socket in its own folder."""
    programs = Path(os.environ["POSTGRES_BIN"]).resolve()
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments, text=None):
            done = subprocess.run(
                [programs / program, *arguments],
                input=text,
                capture_output=True,
                encoding="utf-8",
                user=user,
                cwd=folder,
            )
            assert done.returncode == 0, done.stderr
            return done.stdout

        run(
            "initdb",
            "--pgdata=data",
            "--username=test",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
        )
        run(
            "pg_ctl",
            "start",
            "--pgdata=data",
            "--log=log",
            "--options",
            f"-c listen_addresses='' -k {folder}",
        )
        try:
            flags = [
                "--no-psqlrc",
                "--quiet",
                "--csv",
                "--set=ON_ERROR_STOP=1",
                "--host",
                folder,
                "postgres",
                "test",
            ]
            yield lambda script: run("psql", *flags, text=script)
        finally:
            run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")


@pytest.mark.parametrize("name", CASES)
def test_the_query_gives_what_predict_does(cli, psql, name):
    sql, rows, expected = exported_case(name)
    columns = ", ".join(
        f"{quoted_name(column)} {TYPES.get(each.kind, 'text')}" for column, each in rows.dtypes.items()
    )
    cells = rows.to_csv(index=False, header=False)
    loading = f"CREATE TEMP TABLE rows ({columns});\nCOPY rows FROM STDIN CSV;\n{cells}\\.\n"
    assert_same(pd.read_csv(io.StringIO(psql(f"{loading}{sql};\n"))), expected)
