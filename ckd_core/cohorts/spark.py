"""Apache Spark as the engine, over the same Parquet files and from the same SQL."""

import logging
import os
import socket
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import pandas as pd
import pyarrow as pa

from ckd_core.errors import Refused
from ckd_core.records.dataset import Dataset, scratch_path

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_CONNECT = "sc://"
_CONNECT_RETRIES = 4
_STANDALONE = "spark://"
_ANSWER_SECONDS = 10
_WORDS_OF_CAUSE = 30
# Threads share the session's names for tables, so one that planned meanwhile would swap another's cohort for its own.
_ONE_AT_A_TIME = threading.RLock()


class Spark:
    """`url` is a master's, or a Spark Connect server's. Workers must see the dataset's folder at the same path."""

    def __init__(self, dataset: Dataset, url: str) -> None:
        self._tables: dict[str, DataFrame] = {}
        self._session = session_at(url, dataset.folder)
        with failures_explained():
            for name, path in dataset.table_files.items():
                self._tables[name] = self._session.read.parquet(_uri(path))
        for name, sql in dataset.table_views().items():
            self.define(name, sql)

    def query(self, sql: str) -> pd.DataFrame:
        with failures_explained():
            return self._planned(sql).toArrow().to_pandas()

    def write(self, sql: str, folder: Path) -> None:
        with failures_explained():
            # To overwrite, Spark would make the folder anew, and no longer private.
            self._planned(sql).write.parquet(_uri(folder), mode="append")

    def load(self, name: str, table: pd.DataFrame) -> None:
        from pyspark.sql.pandas.types import from_arrow_schema

        rows = pa.Table.from_pandas(table, preserve_index=False)
        with failures_explained():
            # Spark Connect takes no schema from a table without rows.
            self._tables[name] = self._session.createDataFrame(rows, from_arrow_schema(rows.schema))

    def define(self, name: str, sql: str) -> None:
        with failures_explained():
            self._tables[name] = self._planned(sql)

    def close(self) -> None:
        self._tables.clear()

    def _planned(self, sql: str) -> "DataFrame":
        import sqlglot

        parsed = sqlglot.parse_one(sql, read="duckdb")
        # Every open dataset shares the session's names, so they are claimed anew for each query.
        for name in {table.name for table in parsed.find_all(sqlglot.exp.Table)} & set(self._tables):
            self._tables[name].createOrReplaceTempView(name)
        return self._session.sql(parsed.sql("spark", unsupported_level=sqlglot.ErrorLevel.RAISE))


def _uri(path: Path) -> str:
    """Spark takes a bare path to be on the cluster's own file system, and does not decode a URI's escapes."""
    return unquote(path.absolute().as_uri())


@cache
def session_at(url: str, dataset_folder: Path) -> "SparkSession":
    """Anything else about the session is set as for any Spark program, in `spark-defaults.conf`."""
    if not (find_spec("pyspark") and find_spec("sqlglot")):
        raise Refused('Spark is not installed. Install it with: pip install "pyspark[connect]>=4,<5" "sqlglot>=30"')
    from pyspark.sql import SparkSession

    with failures_explained():
        if url.startswith(_CONNECT):
            from pyspark.sql.connect.client.retries import DefaultPolicy

            session = SparkSession.builder.remote(url).create()
            # By default, a wrong address is tried for ten minutes.
            session.client.set_retry_policies([DefaultPolicy(max_retries=_CONNECT_RETRIES)])
            return session
        if url.startswith(_STANDALONE):
            _require_master(url)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings = {
            # Its web pages have no sign-in.
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": str(sys.stderr.isatty()).lower(),
            "spark.local.dir": str(scratch_path(dataset_folder)),
            # Spark's 1 GB would refuse the features of a large cohort.
            "spark.driver.maxResultSize": "0",
        }
        if url.startswith("local"):
            settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        session = SparkSession.builder.master(url).appName("ckd").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        return session


def _require_master(url: str) -> None:
    """Spark itself would try for a minute, printing Java's stack traces. A URL may list standby masters too."""
    for master in url.removeprefix(_STANDALONE).split(","):
        with suppress(OSError, ValueError):
            address = urlsplit(f"//{master}")
            if address.hostname and address.port:
                socket.create_connection((address.hostname, address.port), _ANSWER_SECONDS).close()
                return
    raise Refused(f"No Spark master answers at {url}. Check that it is running, and that the URL is spark://HOST:PORT.")


@contextmanager
def failures_explained() -> Iterator[None]:
    """Around each use of Spark. Its errors come from the operator's cluster, so their first words are passed on."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    # It would log each failed query with a stack trace.
    logging.getLogger("SQLQueryContextLogger").disabled = True
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pyspark")
            yield
    except (PySparkException, Py4JError) as error:
        cause = " ".join(str(getattr(error, "java_exception", None) or error).split()[:_WORDS_OF_CAUSE])
        raise Refused(
            f"Spark could not do the work: {cause}\n"
            "Check the URL, that Java is installed, and that workers have this workspace and package at the same paths."
        ) from error
