import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def type_names(path):
    """Classes, and aliases, which are assigned to a name in CamelCase."""
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            name = node.targets[0].id
            if name.lstrip("_")[:1].isupper() and not name.isupper():
                yield name


def test_each_type_name_has_one_meaning():
    paths = [*(ROOT / "ckd_core").rglob("*.py"), *(ROOT / "pages").rglob("*.py")]
    counts = Counter(name for path in paths for name in type_names(path))
    assert len(counts) > 300 and [name for name, count in counts.items() if count > 1] == []
