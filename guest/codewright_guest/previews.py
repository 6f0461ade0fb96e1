"""Lists the parts of an attached file whose format takes a parser. That is no job for the host."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import IO
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def sheets_of(path: str) -> list[tuple[str, str]]:
    """Each sheet's name, and whether it is hidden."""
    with ZipFile(path) as archive:
        is_excel = "xl/workbook.xml" in archive.namelist()
        with archive.open("xl/workbook.xml" if is_excel else "content.xml") as part:
            return list(_sheets_in(part))


def _sheets_in(part: IO[bytes]) -> Iterator[tuple[str, str]]:
    for _, node in iterparse(part):
        if node.tag.endswith("}sheet"):
            yield (
                node.get("name", ""),
                "" if node.get("state", "visible") == "visible" else "hidden",
            )
        elif node.tag == f"{_ODS_TABLE}table":
            yield node.get(f"{_ODS_TABLE}name", ""), ""
        node.clear()


def columns_of(path: str) -> list[tuple[str, str]]:
    """Each column's name and type, by whichever reader of Parquet the kernel has."""
    with suppress(ImportError):
        schema = import_module("pyarrow.parquet").read_schema(path)
        return [(field.name, str(field.type)) for field in schema]
    with suppress(ImportError):
        schema = import_module("polars").read_parquet_schema(path)
        return [(name, str(kind)) for name, kind in schema.items()]
    table = import_module("duckdb").read_parquet(path)
    return list(zip(table.columns, map(str, table.types), strict=True))
