"""Studies as TOML files: the presets, and users' own."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ckd_core.errors import Refused
from ckd_core.studies.study import Study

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
    arms = settings.pop("arms", {})
    if not isinstance(arms, dict) or not all(isinstance(each, dict) for each in arms.values()):
        raise Refused(f"Study '{name}': each arm must be a table, such as [arms.as-published].")
    if arm and arm not in arms:
        raise Refused(f"Study '{name}' has no arm '{arm}'. Its arms are: {', '.join(arms) or 'none'}.")
    try:
        return Study.model_validate(_overlaid({"name": name, **settings, "arm": arm}, arms[arm] if arm else {}))
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {_WORDING.get(fault['type'], fault['msg'])}"
            for fault in error.errors()
        )
        raise Refused(f"Study '{name}' is not valid. {'; '.join(faults).replace('Value error, ', '')}") from error


_WORDING = {"extra_forbidden": "there is no such setting", "missing": "this setting is required"}


def _overlaid(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return settings | {
        key: _overlaid(settings[key], value)
        if isinstance(value, dict) and isinstance(settings.get(key), dict)
        else value
        for key, value in overrides.items()
    }
