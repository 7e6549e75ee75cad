"""Parquet tables. pyarrow is an extra."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vidcap.data.annotations.objects import as_table
from vidcap.data.annotations.records import read_table
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Sheet
from vidcap.data.annotations.source import check_size
from vidcap.errors import brief


def read_parquet(path: Path, options: ReadOptions) -> Sheet:
    return read_table(as_table(enumerate(_objects(path), 1), "row"), path, "Parquet", options)


def _objects(path: Path) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ModuleNotFoundError:
        raise BadAnnotations("Parquet needs pyarrow. Install vidcap with its `parquet` extra.") from None
    try:
        with path.open("rb") as source, ParquetFile(source) as file:
            # A Hugging Face data set may hold the videos themselves, which neither count nor are read.
            columns = [column.path for column in file.schema if not _is_binary(column)]
            size = 0
            for batch in file.iter_batches(1000, columns=columns, use_threads=False):
                check_size(size := size + batch.nbytes)
                yield from batch.to_pylist()
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise BadAnnotations(f"not a readable Parquet file ({brief(error)}).") from error


def _is_binary(column: Any) -> bool:
    return bool(column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE")
