"""What tells a stored result that was worked out by this code from one that was not."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code_digest() -> str:
    """Changes with any of the package's code, rules and code sets."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
