"""Writers of the table formats and of compressed files."""

import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile
from compression import zstd
from contextlib import closing

import pyreadstat

COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}


def write_sqlite(frame, path, table_name="measurements"):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        frame.to_sql(table_name, connection, index=False)


TABLE_WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".parquet": lambda frame, path: frame.to_parquet(path),
    ".feather": lambda frame, path: frame.to_feather(path),
    ".json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso"),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    ".sqlite": write_sqlite,
    ".dta": pyreadstat.write_dta,
    ".sav": pyreadstat.write_sav,
    ".xpt": pyreadstat.write_xport,
}


def zip_members(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def compress(content, path):
    """Return `content` compressed as the suffix of `path` says."""
    return zip_members({path.stem: content}) if path.suffix == ".zip" else COMPRESSORS[path.suffix](content)
