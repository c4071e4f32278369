"""Loops compiled by Numba. Import this only where it is needed: it takes most of a second."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(fastmath: bool = False) -> Callable[[Loop], Loop]:
    """Compile a loop with Numba.

    It releases Python's lock. The machine code is kept for later runs, if it can be written.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}

    def decorate(loop: Loop) -> Loop:
        versions = [njit(**options)(loop)]
        with suppress(RuntimeError):  # there is no folder to keep it in
            versions.append(njit(cache=True, **options)(loop))

        @wraps(loop)
        def run(*arguments: Any) -> Any:
            try:
                return versions[-1](*arguments)
            except OSError:  # or there is one that cannot be written, which shows only now
                del versions[1:]
                return versions[0](*arguments)

        return cast(Loop, run)

    return decorate


def helper(loop: Loop) -> Loop:
    """Compile a function that only compiled loops call. It takes on their options."""
    return cast(Loop, njit(loop))


def _prefetch(_: Any, matrix: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, byte), [offset])
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(function, [address, word(1), word(3), word(1)])  # to write, to keep, as data

    return types.void(matrix, types.intp), generate


prefetch: Callable[[Any, int], None] = cast(Any, intrinsic)(_prefetch)
"""In a compiled loop, `prefetch(matrix, row)` starts to bring that row into the cache."""
