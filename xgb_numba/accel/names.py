"""Fills the modules of the stand-in `xgboost` package with xgb_numba's names."""

from types import ModuleType
from typing import Any, NoReturn


def adopt(namespace: dict[str, Any], source: ModuleType) -> None:
    """Copies the public names of `source` into a module's globals, and refuses any other name.

    Names that the module has already are kept.
    """
    default_names = [name for name in vars(source) if not name.startswith("_")]
    namespace["__all__"] = list(getattr(source, "__all__", default_names))
    for name in namespace["__all__"]:
        namespace.setdefault(name, getattr(source, name))

    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"{namespace['__name__']}.{name} is not available: under xgb_numba.accel, xgboost is "
            "xgb_numba, which lacks it."
        )

    namespace["__getattr__"] = refuse
