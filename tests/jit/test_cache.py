"""The compile cache never serves other code than was imported."""

import os
import shutil
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest

import xgb_numba
from xgb_numba.jit import cache, compiler, machine_code
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.fingerprint import fingerprint

# ---- Fingerprints

SOURCE = """
@decorate
def inner(x):
    return x * CONSTANT + constants.OFFSET + {literal}

def outer(x):
    return inner(x).inner.outer
"""


def fingerprint_with(literal="1", constant=2, offset=3, decorate=helper, unrelated=4):
    constants = types.ModuleType("constants")
    constants.OFFSET = offset
    namespace = {"CONSTANT": constant, "constants": constants, "decorate": decorate}
    namespace |= {"UNRELATED": unrelated, "__name__": __name__}
    exec(SOURCE.format(literal=literal), namespace)
    return fingerprint(helper(namespace["outer"]))


def test_a_fingerprint_changes_with_all_that_the_code_depends_on_and_nothing_else():
    long, other = np.zeros((2, 5000))
    other[2500] = 1  # which the array's printed form leaves out
    changes = [{}, {"literal": "1.0"}, {"offset": 5}, {"decorate": inline}]
    changes += [{"constant": value} for value in (2.0, np.float32(2), (long,), (other,))]
    assert len({fingerprint_with(**change) for change in changes}) == len(changes)
    assert fingerprint_with() == fingerprint_with(unrelated=5)


def test_the_order_of_a_set_does_not_change_a_fingerprint():
    assert list({0, 8}) != list({8, 0})
    assert fingerprint_with(constant=frozenset([0, 8])) == fingerprint_with(
        constant=frozenset([8, 0])
    )


# ---- Files


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Calls a kernel as a process that has loaded nothing would. Also says whether it compiled."""
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path / cache.FOLDER_NAME])

    def call(number=1):
        compilations = []
        monkeypatch.setattr(compiler, "_addresses", {})
        monkeypatch.setattr(compiler, "_announce_compilation", lambda: compilations.append(1))
        # An engine is never freed in real use, so the one that is replaced must not be either.
        ENGINES.append(machine_code._engine.__wrapped__())
        with monkeypatch.context() as patch:
            patch.setattr(machine_code, "_engine", lambda: ENGINES[-1])
            return kernel(lambda x: x + number)(10), bool(compilations)

    return call


ENGINES = []


def test_a_damaged_file_is_compiled_again(new_process, tmp_path):
    assert [new_process(), new_process()] == [(11, True), (11, False)]
    (file,) = tmp_path.rglob("*.kernel")
    good = file.read_bytes()
    flipped = good[:200] + bytes([good[200] ^ 1]) + good[201:]
    for damaged in (b"", good[:-1], flipped):
        file.write_bytes(damaged)
        assert [new_process(), new_process()] == [(11, True), (11, False)]


def test_a_file_under_another_kernels_name_is_not_used(new_process, tmp_path):
    assert [new_process(1), new_process(2)] == [(11, True), (12, True)]
    first, second = tmp_path.rglob("*.kernel")
    first.write_bytes(second.read_bytes())
    assert [new_process(1)[0], new_process(2)[0]] == [11, 12]


def test_code_for_another_cpu_is_not_used(new_process, monkeypatch):
    assert new_process() == (11, True)
    other = machine_code.own_target()._replace(cpu="generic", features="")
    monkeypatch.setattr(machine_code, "own_target", lambda: other)
    monkeypatch.setattr(machine_code, "runnable_targets", lambda: [other])
    assert new_process() == (11, True)


def test_only_long_unused_kernels_of_other_versions_are_deleted(new_process, tmp_path):
    files = ["xgb_numba-old/a.kernel", "xgb_numba-recent/a.kernel", "xgb_numba-notes/a.txt"]
    for name, days in zip(files, (40, 20, 40), strict=True):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
        os.utime((tmp_path / name).parent, (time.time() - days * 86400,) * 2)
    new_process()
    assert [(tmp_path / name).exists() for name in files] == [False, True, True]
    assert not (tmp_path / "xgb_numba-old").exists()


# ---- Installs

# Prints a sum, and the number of kernels that it had to compile.
PROGRAM = """
import numpy as np
from xgb_numba.jit import compiler, maths
compilations = []
compiler._announce_compilation = lambda: compilations.append(1)
{after_import}
print(float(maths.exact_sum(np.array([1.0, 2.0]))), len(compilations))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the lowest layer alone, which is quick to import."""
    source, target = Path(xgb_numba.__file__).parent, tmp_path / "site" / "xgb_numba"
    leave_out = shutil.ignore_patterns("__pycache__", "precompiled")
    shutil.copytree(source / "jit", target / "jit", ignore=leave_out)
    shutil.copy(source / "_version.py", target)
    (target / "__init__.py").touch()
    return target.parent


def start(path, after_import="", **environment):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-P", "-c", PROGRAM.format(after_import=after_import)]
    environment = kept | {"PYTHONPATH": str(path), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate(timeout=240)[0]
    assert process.returncode == 0
    return text.strip()


def upgrade(install):
    """Python source that changes an intrinsic, so that every sum is doubled."""
    file = install / "xgb_numba" / "jit" / "intrinsics.py"
    doubled = file.read_text("utf-8").replace(
        "return builder.lshr(*args)", "return builder.add(builder.lshr(*args), I64(1))"
    )
    return f"import pathlib; pathlib.Path({str(file)!r}).write_text({doubled!r}, 'utf-8')"


def test_cold_processes_fill_the_cache_at_once(install):
    racers = [start(install) for _ in range(2)]
    assert all(output(racer).startswith("3.0") for racer in racers)
    assert output(start(install)) == "3.0 0"


def test_an_upgrade_between_import_and_first_use(install):
    script = install / "upgrade.py"
    script.write_text(upgrade(install), "utf-8")
    assert output(start(install, "import upgrade")) == "3.0 1"
    assert output(start(install)) == "6.0 1"


def test_zipped_releases_do_not_share_code(install, tmp_path):
    first = shutil.make_archive(tmp_path / "first", "zip", install)
    exec(upgrade(install))
    second = shutil.make_archive(tmp_path / "second", "zip", install)
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [output(start(path, **shared)) for path in (first, second)] == ["3.0 1", "6.0 1"]


def test_a_wheels_code_is_used_until_any_source_changes(install, tmp_path):
    folder = install / "xgb_numba" / "jit" / "precompiled"
    folder.mkdir()
    assert output(start(install, XGB_NUMBA_WHEEL_FOLDER=str(folder))) == "3.0 1"
    empty = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert output(start(install, **empty)) == "3.0 0"
    (install / "xgb_numba" / "__init__.py").write_text("# edited")
    assert output(start(install, **empty)) == "3.0 1"


def test_the_wheel_is_built_even_if_compiling_fails(tmp_path):
    pytest.importorskip("hatchling")
    root = Path(__file__).parents[2]
    shutil.copytree(root / ".ci", tmp_path / ".ci")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(root / name, tmp_path)
    (tmp_path / "xgb_numba").mkdir()
    shutil.copy(root / "xgb_numba" / "_version.py", tmp_path / "xgb_numba")
    (tmp_path / "xgb_numba" / "__init__.py").write_text("raise ImportError('No compiler here.')")
    program = "import build_backend; build_backend.build_wheel('dist')"
    environment = os.environ | {"PYTHONPATH": ".ci", "XGB_NUMBA_PRECOMPILE": "1"}
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True
    )
    assert b"left to compile at first use" in ran.stderr
    assert len(list(tmp_path.glob("dist/*.whl"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="sets the user's cache folder the Linux way")
def test_an_install_with_nowhere_to_write(install):
    # Files in the way stop even root from making the folders.
    (install / "xgb_numba" / "__pycache__").touch()
    (install / "home").touch()
    assert output(start(install, XDG_CACHE_HOME=str(install / "home"))) == "3.0 1"
