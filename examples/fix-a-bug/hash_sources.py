"""Tells one version of the working folder's Python files from another, inside a kernel."""

from hashlib import sha256
from pathlib import Path


def hash_sources() -> dict[str, str]:
    sources = (path for path in Path().rglob("*.py") if path.is_file())
    return {str(path): sha256(path.read_bytes()).hexdigest() for path in sources}
