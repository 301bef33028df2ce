"""Hatchling, with one more step: a wheel holds machine code for the common kernels.

That code is used only where Numba's version and the CPU match, so the wheel still works everywhere.
The step is skipped for editable installs and with XGB_NUMBA_PRECOMPILE=0, and its failure is only a
warning.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import hatchling.build
from hatchling.build import *  # noqa: F403 (the hooks that stay as they are)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PROGRAM = "from xgb_numba.precompile import precompile_common_parameters as run; run()"
_MAX_SECONDS = 600


def _is_wanted():
    return os.environ.get("XGB_NUMBA_PRECOMPILE") != "0"


def get_requires_for_build_wheel(config_settings=None):
    """Compiling runs the package. Hatchling's own option would also slow editable installs."""
    requirements = hatchling.build.get_requires_for_build_wheel(config_settings)
    if _is_wanted():
        project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
        requirements = [*requirements, *project["dependencies"]]
    return requirements


class PrecompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable" or not _is_wanted():
            return
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        environment = os.environ | {
            "XGB_NUMBA_WHEEL_FOLDER": self.folder.name,
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.app.display_info("Compiling kernels. XGB_NUMBA_PRECOMPILE=0 skips this.")
        try:
            command = [sys.executable, "-c", _PROGRAM]
            subprocess.run(
                command, cwd=self.root, env=environment, timeout=_MAX_SECONDS, check=True
            )
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"Some kernels are left to compile at first use: {error}")
        # Every file has a checksum, so whatever a failed run left behind is safe to include.
        for file in Path(self.folder.name).glob("xgb_numba-*/*.kernel"):
            in_wheel = f"xgb_numba/jit/precompiled/{file.parent.name}/{file.name}"
            build_data["force_include"][str(file)] = in_wheel

    def finalize(self, version, build_data, artifact_path):
        if hasattr(self, "folder"):
            self.folder.cleanup()
