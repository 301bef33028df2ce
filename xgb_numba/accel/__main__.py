"""`python -m xgb_numba.accel` runs a script or a module, with `import xgboost` giving xgb_numba."""

import os
import runpy
import sys

from xgb_numba.accel import install

USAGE = """\
usage: python -m xgb_numba.accel script.py [arguments]
       python -m xgb_numba.accel -m module [arguments]

Runs the script or module as Python would, but with `import xgboost` giving xgb_numba."""


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *own_arguments]:
            _run_module(module, own_arguments)
        case [script, *own_arguments] if not script.startswith("-"):
            _run_script(script, own_arguments)
        case _:
            sys.exit(USAGE)


def _run_module(module: str, arguments: list[str]) -> None:
    install()
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _run_script(script: str, arguments: list[str]) -> None:
    if not os.path.exists(script):
        sys.exit(f"xgb_numba.accel cannot find the script {script!r}.")
    if not sys.flags.safe_path:
        # `python -m` put the working folder here, where `python script.py` puts the script's.
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    install()
    sys.argv = [script, *arguments]
    runpy.run_path(os.path.abspath(script), run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
