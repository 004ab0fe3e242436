"""A standalone Spark master with two workers, and a Spark Connect server, all on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.browser.dashboard import free_port, listening

# With so few rows, the time goes on compiling: Java's optimising compiler, and the code that Spark makes for a query.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
SETTINGS = f"""
spark.driver.extraJavaOptions {JAVA_OPTIONS}
spark.executor.extraJavaOptions {JAVA_OPTIONS}
spark.sql.codegen.wholeStage false
spark.sql.adaptive.enabled false
spark.locality.wait 0
spark.master.rest.enabled false
spark.sql.shuffle.partitions 2
spark.driver.host 127.0.0.1
spark.ui.enabled false
"""


@contextmanager
def running(log, program, *arguments):
    home = Path(pytest.importorskip("pyspark", reason="the spark extra is not installed").__file__).parent
    command = [home / "bin" / program, *map(str, arguments)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, process_group=0) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def wait_for(ready):
    deadline = time.monotonic() + 180
    while not ready():
        assert time.monotonic() < deadline, "Spark did not start"
        time.sleep(0.5)


@pytest.fixture(scope="module")
def spark_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    (folder / "spark-defaults.conf").write_text(SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_CONF_DIR", str(folder))
        patch.setenv("SPARK_DAEMON_JAVA_OPTS", JAVA_OPTIONS)
        patch.setenv("SPARK_LOCAL_DIRS", str(folder))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYSPARK_DRIVER_PYTHON", sys.executable)
        yield folder


@pytest.fixture(scope="module")
def cluster(spark_folder):
    port, web = free_port(), free_port()
    url = f"spark://127.0.0.1:{port}"

    def state():
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{web}/json/") as answer:
            return json.load(answer)

    def has_both_workers():
        # The master's port opens before its pages are attached, and answers in HTML until then.
        with suppress(OSError, json.JSONDecodeError):
            return state()["aliveworkers"] == 2
        return False

    with ExitStack() as stack:
        master = ["org.apache.spark.deploy.master.Master", "--host", "127.0.0.1", "--port", port, "--webui-port", web]
        stack.enter_context(running(spark_folder / "master.log", "spark-class", *master))
        wait_for(lambda: listening(port) and listening(web))
        for name in ("first", "second"):
            worker = ["org.apache.spark.deploy.worker.Worker", "--host", "127.0.0.1", "--webui-port", free_port()]
            worker += ["--cores", 1, "--memory", "1g", "--work-dir", spark_folder / name, url]
            stack.enter_context(running(spark_folder / f"{name}.log", "spark-class", *worker))
        wait_for(has_both_workers)
        yield SimpleNamespace(url=url, state=state)
        if session := sys.modules["pyspark.sql"].SparkSession.getActiveSession():
            session.stop()


@pytest.fixture
def connect_server(spark_folder):
    port = free_port()
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "--master", "local[2]"]
    server += ["--conf", "spark.connect.grpc.binding.address=127.0.0.1"]
    server += ["--conf", f"spark.connect.grpc.binding.port={port}"]
    server += ["--conf", f"spark.sql.warehouse.dir={spark_folder / 'warehouse'}"]
    with running(spark_folder / "connect.log", "spark-submit", *server):
        wait_for(lambda: listening(port))
        yield f"sc://127.0.0.1:{port}"
