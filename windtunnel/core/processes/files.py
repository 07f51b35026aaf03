"""The files that a server or an agent finds in its `{{ workdir }}` when it starts."""

import shutil
import stat
from pathlib import Path

from windtunnel.core.errors import SetupError


def copy_files(source: str, workdir: Path, key: str) -> None:
    """Fixtures are often kept read-only, and a copy is there to be changed. `key` is the setting that names them."""
    try:
        shutil.copytree(source, workdir, dirs_exist_ok=True)
    except OSError as error:
        raise SetupError(f"{key}: the folder can't be copied: {error}") from None
    for path in (workdir, *workdir.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
