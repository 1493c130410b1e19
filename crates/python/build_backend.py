"""Lets pip build the wheel from a checkout. maturin alone would leave out the command."""

import shutil
import subprocess
import tempfile
from pathlib import Path


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cargo", "xtask", "wheel", "--out", folder], check=True)
        [wheel] = Path(folder).glob("*.whl")
        shutil.copy(wheel, wheel_directory)
        return wheel.name
