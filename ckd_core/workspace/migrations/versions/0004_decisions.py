"""Make decisions of what the first release left implicit, so that nobody's worklist moves.

That release let the first model on offer serve, shared policies between uploads, and opened on the newest upload.
Its rules are frozen here, and read its files directly.
"""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from alembic import context, op
from sqlalchemy import JSON, Boolean, Column, Integer, UniqueConstraint, column, select, table

from ckd_core.workspace.text import AnyText

revision = "0004"
down_revision = "0003"

Stored = dict[str, Any]

_FAILURE = "kidney failure"
_FOUR = ["age", "male", "egfr", "acr_mg_g"]
_INPUTS = {
    "4": _FOUR,
    "6": [*_FOUR, "diabetes", "hypertension"],
    "8": [*_FOUR, "albumin_g_dl", "phosphate_mg_dl", "bicarbonate_mmol_l", "calcium_mg_dl"],
}
_DRUGS = {"acei_arb", "sglt2_inhibitor", "statin", "finerenone", "nsaid", "metformin"}
_CONDITIONS = {"diabetes", "hypertension", "heart_failure", "cardiovascular_disease"}
_REASON = "In use when the workspace was upgraded"
_SETTINGS = table("settings", column("key", AnyText), column("value", JSON))


def upgrade() -> None:
    root = context.config.attributes["root"]
    stored = _newest(root / "datasets", "contents.json") if root else []
    trained = _newest(root / "models", "card.json") if root else []
    runs = [run for run in trained if run["dataset_name"] in {d["name"] for d in stored}]
    datasets = [each for each in stored if each["shape"] != "discharges"]
    _copy_policies(datasets)
    region = op.get_bind().scalar(select(_SETTINGS.c.value).where(_SETTINGS.c.key == "kfre-region"))
    for dataset in datasets:
        _record_stand_ins(dataset, runs, "north-america" if dataset["synthetic"] else region)
    if opened := next((each for each in datasets if not each["synthetic"]), None):
        op.bulk_insert(_SETTINGS, [{"key": "default-dataset", "value": opened["first_id"]}])
        _audit("Changed a setting", opened["name"], f"Default dataset. {_REASON}")


def _newest(shelf: Path, about: str) -> list[Stored]:
    """The newest version of each name, newest first: its stamp, with the fields of the file `about`."""
    found: dict[str, Stored] = {}
    for path in sorted(shelf.glob("*/*/artefact.json"), key=lambda path: int(path.parent.name)):
        stamp = json.loads(path.read_bytes())
        first_id = found.get(stamp["name"], {}).get("first_id", stamp["id"])
        found[stamp["name"]] = stamp | {"folder": path.parent, "first_id": first_id}
    newest = sorted(found.values(), key=lambda each: each["created"], reverse=True)
    return [json.loads((each["folder"] / about).read_bytes()) | each for each in newest]


def _copy_policies(datasets: list[Stored]) -> None:
    kept = dict.fromkeys(("model", "horizon", "reason", "actor", "created"), AnyText)
    types: dict[str, Any] = {**kept, "version": Integer, "cutoffs": JSON, "names": JSON, "local": JSON}
    shared = table("policies", column("synthetic", Boolean), *(column(name, kind) for name, kind in types.items()))
    rows = op.get_bind().execute(select(shared).order_by(shared.c.created)).mappings().all()
    op.drop_table("policies")
    policies = op.create_table(
        "policies",
        Column("id", Integer, primary_key=True),
        *(Column(name, kind, nullable=False) for name, kind in {"dataset": AnyText, **types}.items()),
        UniqueConstraint("dataset", "model", "horizon", "version", name="one_policy_a_version"),
    )
    for dataset in datasets:
        own = [row for row in rows if row["synthetic"] == dataset["synthetic"]]
        op.bulk_insert(policies, [{"dataset": dataset["name"], **{name: row[name] for name in types}} for row in own])


def _record_stand_ins(dataset: Stored, runs: list[Stored], region: str | None) -> None:
    services = table("services", column("dataset", AnyText), column("outcome", AnyText))
    decided = set(op.get_bind().scalars(select(services.c.outcome).where(services.c.dataset == dataset["name"])))
    equations = [_equation(f"kfre-4-{region}")] if region else []
    published = next((each["key"] for each in equations if _can_score(each, dataset)), None)
    for model in _on_offer(dataset, runs, equations):
        outcome = model["outcome"]
        if outcome in decided or not model.get("may_stand_in", True) or not _can_score(model, dataset):
            continue
        decided.add(outcome)
        if model["key"] != published:
            what = {"model": model["key"], "label": model["label"], "cutoffs": "As they were", "reason": _REASON}
            replaced = published if outcome == _FAILURE else None
            row = {"dataset": dataset["name"], "outcome": outcome, "action": "Put in service", "replaced": replaced}
            _insert("services", **row, **what, version=1, actor="upgrade", created=_now())
            _audit("Changed a model", dataset["name"], f"Put in service, for {outcome}: {model['label']}")


def _on_offer(dataset: Stored, runs: list[Stored], equations: list[Stored]) -> list[Stored]:
    """In the released order: the default study's models, the equation, other studies', and other datasets'."""
    usual: list[Stored] = []
    research: list[Stored] = []
    borrowed: list[Stored] = []
    for run in runs:
        if run["study"] and run["study"]["retrospective"] is not None:
            continue
        if run["dataset_name"] == dataset["name"]:
            among = research if run["study"] and run["study"]["name"] != "kidney-failure" else usual
            among += [_candidate(run, each) for each in (run["chosen"], *run["learners"])]
        elif run["synthetic"] == dataset["synthetic"]:
            borrowed += [_candidate(run, each) for each in run["learners"]]
    return [*usual, *equations, *research, *borrowed]


def _equation(name: str) -> Stored:
    needs = {"predictors": _INPUTS[name.split("-")[1]], "kinds": [], "dated": False, "horizons": []}
    return {"key": name, "label": name, "outcome": _FAILURE, **needs}


def _candidate(run: Stored, name: str) -> Stored:
    if name.startswith("kfre-"):
        return run | _equation(name)
    return run | {"key": f"{run['id']}/{name}", "label": f"{run['name']}/{name}@{run['folder'].name}"}


def _can_score(model: Stored, dataset: Stored) -> bool:
    kinds, dated = dataset["kinds"], dataset["shape"] == "records"
    if dated:
        columns = {"age", "male", "race", *dataset["measures"]}
        columns |= {f"extra:{each['header']}" for each in dataset["extra_columns"]}
        if kinds.get("medication"):
            columns |= _DRUGS
        if kinds.get("diagnosis") or kinds.get("summary"):
            columns |= _CONDITIONS - set(dataset["unrecorded"])
    else:
        columns = set(pq.read_schema(dataset["folder"] / "baseline.parquet").names)
    if not set(model["predictors"]) <= columns:
        return False
    if model["dated"]:
        return all(dated and kinds.get(kind) for kind in model["kinds"])
    if model["kinds"] and (dated or not dataset["diagnoses"]):
        return False
    return not dated or (model["outcome"] == _FAILURE and {"months": 0} not in model["horizons"])


def _audit(action: str, dataset: str, detail: str) -> None:
    _insert(
        "audit", at=_now(), actor="upgrade", via="upgrade", action=action, dataset=dataset, patient="", detail=detail
    )


def _insert(name: str, **row: object) -> None:
    columns = (column(key, Integer if isinstance(value, int) else AnyText) for key, value in row.items())
    op.bulk_insert(table(name, *columns), [row])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
