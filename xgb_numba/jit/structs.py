"""Named fields that Python and kernels share by reference.

    class Job(Struct):
        values: Floats     # any C-ordered array; a buffer inside kernels
        count: int         # either side may set it, and the other sees the change
        width: Const[int]  # part of the compiled type, so branches on it cost nothing

A struct reaches a kernel as one address. That is what lets any thread run any task on it, and
it keeps a call from Python near a microsecond however many arrays are involved.
"""

import array
import hashlib
import typing
from collections.abc import Mapping
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from numba import from_dtype, types
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model

from xgb_numba.jit.buffers import BufferType, address_of, make_buffer
from xgb_numba.jit.extending import I64, POINTER
from xgb_numba.jit.scalars import kernel_value

type Const[T] = T

_SCALARS = {int: types.int64, bool: types.int64, float: types.float64}
_WORDS_PER_FIELD = 2  # room for a buffer's address and length


class StructType(types.Type):
    """`fields` maps each name, in memory order, to a Numba type or to a constant."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(f"{name}_{hashlib.sha256(repr(fields).encode()).hexdigest()[:12]}")

    def field_type(self, name: str) -> Any:
        """None if there is no such field."""
        member = self.fields.get(name)
        return types.int64 if isinstance(member, int) else member


def kind_of(value: Any) -> Any:
    """Stands for the type of an array, a struct or a number, and is far quicker to hash."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        if not (flags.c_contiguous and flags.aligned):
            raise TypeError(
                "Kernels take aligned, contiguous arrays in C order. "
                "Of an array in Fortran order, pass the transpose."
            )
        return value.dtype
    if isinstance(value, Struct):
        return value.numba_type.name
    return "float" if isinstance(value, (float, np.floating)) else "int"


def type_of(value: Any) -> Any:
    """The type that a kernel sees."""
    if isinstance(value, np.ndarray):
        return BufferType(from_dtype(value.dtype))
    if isinstance(value, Struct):
        return value.numba_type
    return types.float64 if kind_of(value) == "float" else types.int64


def _number_field(word: int, is_float: bool) -> property:
    """A field that is read from the shared memory, since a kernel may have set it."""

    def read(owner: Any) -> Any:
        return (owner._floats if is_float else owner._ints)[word]

    def write(owner: Any, value: Any) -> None:
        (owner._floats if is_float else owner._ints)[word] = value

    return property(read, write)


class _Reference:
    """An array or a nested struct, which its owner keeps alive."""

    def __init__(self, word: int, name: str) -> None:
        self.word, self.name = word, name

    def __set__(self, owner: Any, value: Any) -> None:
        if kind_of(value) != kind_of(owner.__dict__[self.name]):
            raise TypeError(f"The field {self.name} cannot change its type.")
        self.write(owner, value)

    def write(self, owner: Any, value: Any) -> None:
        owner.__dict__[self.name] = value
        if isinstance(value, Struct):
            owner._ints[self.word] = value.address
        else:
            owner._ints[self.word] = address_of(value)
            owner._ints[self.word + 1] = value.size


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """The base of every struct. A subclass declares its fields as a dataclass does."""

    _hints: ClassVar[dict[str, Any]]
    _defaults: ClassVar[dict[str, Any]]
    _references: ClassVar[list[_Reference]]
    _constants: ClassVar[list[str]]
    _types: ClassVar[dict[tuple[Any, ...], StructType]]

    def __init_subclass__(cls) -> None:
        cls._hints = dict(cls.__annotations__)
        cls._references, cls._constants, cls._types = [], [], {}
        cls._defaults = {name: vars(cls)[name] for name in cls._hints if name in vars(cls)}
        for position, (name, hint) in enumerate(cls._hints.items()):
            word = position * _WORDS_PER_FIELD
            if hint in _SCALARS:
                setattr(cls, name, _number_field(word, hint is float))
            elif typing.get_origin(hint) is Const:
                cls._constants.append(name)
            else:
                cls._references.append(_Reference(word, name))
                setattr(cls, name, cls._references[-1])

    def __init__(self, **fields: Any) -> None:
        fields = self._defaults | fields
        if fields.keys() != self._hints.keys():
            raise TypeError(f"Missing or unknown fields: {fields.keys() ^ self._hints.keys()}.")
        self.numba_type = self._type_for(fields)
        self._ints = array.array("q", bytes(8 * _WORDS_PER_FIELD * len(fields)))
        self._floats = memoryview(self._ints).cast("B").cast("d")
        self.address = self._ints.buffer_info()[0]
        for reference in self._references:
            reference.write(self, fields.pop(reference.name))
        self.update(fields)

    def _type_for(self, fields: dict[str, Any]) -> StructType:
        constants = {name: int(fields[name]) for name in self._constants}
        key = (*constants.values(), *[kind_of(fields[each.name]) for each in self._references])
        if key not in self._types:
            members = {
                name: _SCALARS.get(hint) or type_of(fields[name])
                for name, hint in self._hints.items()
            }
            self._types[key] = StructType(type(self).__name__, members | constants)
        return self._types[key]

    @classmethod
    def field_names(cls) -> list[str]:
        return list(cls._hints)

    def update(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


# ---- As plain Python


class StructView:
    """A struct in a kernel that runs as Python."""

    def __init__(self, struct: Struct) -> None:
        vars(self)["_struct"] = struct

    def __getattr__(self, name: str) -> Any:
        struct = vars(self)["_struct"]
        value = getattr(struct, name)
        return kernel_value(int(value) if name in struct._constants else value)

    def __setattr__(self, name: str, value: Any) -> None:
        struct = vars(self)["_struct"]
        if struct._hints[name] not in _SCALARS:
            raise TypeError(f"A kernel can set only a struct's numbers, and {name} is not one.")
        setattr(struct, name, value if struct._hints[name] is float else int(value))


kernel_value.register(Struct, StructView)


# ---- Compiled

register_model(StructType)(models.OpaqueModel)


def _field_address(builder: Any, struct: StructType, base: Any, name: str, word: int = 0) -> Any:
    first_word = list(struct.fields).index(name) * _WORDS_PER_FIELD
    return builder.gep(base, [I64(8 * (first_word + word))])


def _load(builder: Any, address: Any, value_type: Any) -> Any:
    return builder.load(builder.bitcast(address, value_type.as_pointer()))


@lower_getattr_generic(StructType)
def read_field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    member = struct.fields[name]
    if isinstance(member, int):
        return context.get_constant(types.int64, member)
    address = _field_address(builder, struct, base, name)
    if isinstance(member, BufferType):
        size = _load(builder, _field_address(builder, struct, base, name, word=1), I64)
        return make_buffer(context, builder, member, _load(builder, address, POINTER), size)
    return _load(builder, address, context.get_value_type(member))


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given_type = signature.args
    if struct.fields[name] not in _SCALARS.values():
        raise TypeError(f"A kernel can set only a struct's numbers, and {name} is not one.")
    value = context.cast(builder, args[1], given_type, struct.fields[name])
    address = _field_address(builder, struct, args[0], name)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()))
