"""The one way in for tables: CSV in any dialect, gzip, zip, Parquet, workbooks, databases and DataFrames."""

import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from harness.base.errors import InputError, describe, listing
from harness.base.settings import Dialect
from harness.base.table_paths import is_in_database
from harness.tables.files import layout, limits
from harness.tables.files.batches import checked, whole
from harness.tables.files.cells import Cells, Expected, File
from harness.tables.files.databases import database_frame
from harness.tables.files.delimited import text_records
from harness.tables.files.frames import FRAME, frame_cells, parquet_batches
from harness.tables.files.workbook import workbook_records

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls")
_OTHER_FORMATS = re.compile(
    r"\.(xlsb|ods|bz2|xz|zst|7z|rar|tar|tgz|jsonl?|xml|html|arff|pkl|feather|np[yz]|h5|mat|rds|rdata|sav|dta"
    r"|sas7bdat|pdf)"
)
_DAMAGE = (EOFError, KeyError, ParseError, zlib.error, zipfile.BadZipFile, pa.ArrowException, CalamineError)


def read_table(source: Path | pd.DataFrame, dialect: Dialect, expected: Expected) -> Cells:
    return whole(list(read_batches(source, dialect, expected)), expected)


def read_batches(
    source: Path | pd.DataFrame, dialect: Dialect, expected: Expected
) -> Generator[Cells, None, None]:
    """Yield the table a batch of rows at a time, so that memory stays flat."""
    try:
        yield from checked(_batches(source, dialect, expected), dialect, expected)
    except (OSError, MemoryError, *_DAMAGE) as error:
        # Arrow reports its own limits on a batch and on a file's metadata as it reports damage.
        if isinstance(error, MemoryError | pa.ArrowCapacityError) or "size limit" in str(error):
            raise InputError(f"{source} is too large to read. Use a smaller part of it.") from None
        if isinstance(error, OSError) and error.strerror:
            raise InputError(
                f"Cannot read {source}: {error.strerror}. Check the path and the file."
            ) from None
        raise InputError(
            f"{source} is damaged, or is not what its extension says ({describe(error)}). Export it again."
        ) from None


def _batches(source: Path | pd.DataFrame, dialect: Dialect, expected: Expected) -> Iterator[Cells]:
    if isinstance(source, pd.DataFrame):
        yield frame_cells(source, FRAME)
        return
    if is_in_database(source):
        yield frame_cells(database_frame(source), str(source))
        return
    if source.is_fifo() or source.is_char_device():
        raise InputError(f"{source} is a pipe or a device, and a table is read twice. Save it to a file.")
    limit = limits.WORKBOOK_BYTES if source.suffix.lower() in WORKBOOKS else limits.BYTES
    limits.refuse_past(limit, source.stat().st_size, "bytes", source)
    if source.suffix.lower() != ".zip":
        yield from _file_batches(source, dialect, expected)
        return
    with zipfile.ZipFile(source) as archive:
        yield from _file_batches(_only_table(archive, source), dialect, expected)


def _only_table(archive: zipfile.ZipFile, path: Path) -> zipfile.Path:
    files = [
        each for each in archive.infolist() if not (each.is_dir() or PurePath(each.filename).name[0] == ".")
    ]
    tables = [
        each for each in files if each.filename.lower().endswith((".csv", ".tsv", *PARQUET, *WORKBOOKS))
    ]
    if len(found := tables or files) != 1:
        names = listing(each.filename for each in found) or "nothing"
        raise InputError(f"{path} holds {names}, not one table. Unpack it, and name the table's file.")
    limits.refuse_past(limits.BYTES, found[0].file_size, "bytes when unpacked", path)
    try:
        archive.open(found[0]).close()
    except RuntimeError:
        raise InputError(f"{path} has a password, or an unusual compression. Unpack it first.") from None
    return zipfile.Path(archive, found[0].filename)


def _file_batches(path: File, dialect: Dialect, expected: Expected) -> Iterator[Cells]:
    suffix = PurePath(path.name.lower().removesuffix(".gz")).suffix
    start = Cells(pd.DataFrame(), str(path))
    if _OTHER_FORMATS.fullmatch(suffix):
        raise InputError(f"{path}: {suffix[1:].upper()} files are not read. Save it as CSV, Parquet or xlsx.")
    if suffix in PARQUET:
        return parquet_batches(path)
    if suffix not in WORKBOOKS:
        return layout.batches(*text_records(path, dialect, expected, start), expected)
    return layout.batches(workbook_records(path, dialect, start), replace(start, unit="row"), expected)
