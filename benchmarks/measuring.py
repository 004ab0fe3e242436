"""Run work in a process of its own, so that its peak memory is its own and no cache is warm."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
CKD = Path(sys.executable).with_name("ckd")
_PEERS = Path(__file__).parent / "peers"
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    said: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.seconds:,.2f} s, {self.gigabytes:.2f} GB"


@dataclass(frozen=True)
class Figure:
    work: str
    ours: str
    peer: str = ""
    remark: str = ""


def measured(*command: object, workspace: Path | None = None) -> Cost:
    """A program whose last line is JSON with `seconds` has timed itself, leaving out its start and its inputs."""
    environment = os.environ | ({"CKD_WORKSPACE": str(workspace)} if workspace else {})
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), env=environment, cwd=ROOT, stdout=subprocess.PIPE) as process:
        assert process.stdout
        last = process.stdout.read().strip().rpartition(b"\n")[2]
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")
    said = json.loads(last) if last.startswith(b"{") else {}
    return Cost(said.get("seconds", seconds), usage.ru_maxrss * _RSS_UNIT / 1e9, said)


def ours(work: str, *arguments: object, workspace: Path) -> Cost:
    return measured(sys.executable, "-m", "benchmarks.work", work, *arguments, workspace=workspace)


def peer(script: str, *arguments: object, folder: Path) -> Cost:
    """Peers have an environment of their own, which is made at first use."""
    python, installed = folder / "peers" / "bin" / "python", folder / "peers" / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "peers"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", _PEERS / "requirements.txt"], check=True)
        installed.touch()
    return measured(python, _PEERS / script, *arguments)


def beside(work: str, our: Cost, name: str, theirs: Cost, agreement: str) -> Figure:
    ratios = (
        f"{theirs.seconds / our.seconds:.2f} times as fast, in {our.gigabytes / theirs.gigabytes:.2f} of the memory"
    )
    return Figure(work, str(our), f"{name}: {theirs}", f"{ratios}; {agreement}")
