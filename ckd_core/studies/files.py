"""Studies as TOML files: the presets, and users' own."""

import tomllib
from pathlib import Path

import tomli_w

from ckd_core.errors import Refused
from ckd_core.studies.study import Study, validated

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
DEFAULT = "kidney-failure"


def load_study(name_or_path: str, arm: str | None = None) -> Study:
    path = PRESETS.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise Refused(f"There is no study '{name_or_path}'. Give a TOML file, or one of: {', '.join(PRESETS)}.")
    return parse_study(path.read_bytes(), path.stem, arm)


def parse_study(toml: bytes, name: str, arm: str | None = None) -> Study:
    """An arm is a table under `arms` whose settings replace the study's own."""
    try:
        settings = tomllib.loads(toml.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refused(f"Study '{name}' is not valid TOML in UTF-8: {error}.") from error
    arms = settings.get("arms", {})
    if not isinstance(arms, dict) or not all(isinstance(each, dict) for each in arms.values()):
        raise Refused(f"Study '{name}': each arm must be a table, such as [arms.as-published].")
    study = validated({"name": name, **settings, "arm": None})
    return study.varied({"arm": arm}) if arm else study


def study_toml(study: Study) -> str:
    """A file that gives the same study again. An arm's settings are written as the study's own."""
    return tomli_w.dumps(study.model_dump(mode="json", exclude_defaults=True, exclude_none=True, exclude={"arm"}))
