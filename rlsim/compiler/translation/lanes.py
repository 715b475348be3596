"""A number for each setting of a sweep, as one vector. LLVM fits it to any processor."""

from collections.abc import Callable, Sequence

from llvmlite import binding, ir

from rlsim.compiler.translation.code import FLAG, FLOAT, INT, Code, is_vector
from rlsim.compiler.translation.values import Emitted

MOST_LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
"""Eight of the processor's vectors. With more, a step runs out of registers."""


def width_for(n_settings: int) -> int:
    """Few widths, since each is compiled apart. Spare lanes repeat the last setting."""
    multiple = 1 if n_settings <= 2 else 4 if n_settings <= 24 else 8
    return n_settings + -n_settings % multiple


def word_type(code: Code, dtype: type, lanes: bool) -> ir.Type:
    single = FLAG if dtype is bool else FLOAT if dtype is float else INT
    return ir.VectorType(single, code.width) if lanes else single


def like(word: Emitted, single: ir.Type) -> ir.Type:
    """The type `single`, in lanes if `word` is."""
    return ir.VectorType(single, word.type.count) if is_vector(word) else single


def repeated(code: Code, word: Emitted, lanes: bool = True) -> Emitted:
    """The same number in every lane."""
    if is_vector(word) or not lanes:
        return word
    first = code.builder.insert_element(ir.VectorType(word.type, code.width)(None), word, INT(0))
    everywhere = ir.VectorType(ir.IntType(32), code.width)(None)
    return code.builder.shuffle_vector(first, first, everywhere)


def lane_by_lane(
    code: Code, emit: Callable[..., Emitted], result: ir.Type, words: Sequence[Emitted]
) -> Emitted:
    """For functions that take single numbers only."""
    if not any(map(is_vector, words)):
        return emit(*words)
    b = code.builder

    def stored(word: Emitted) -> Emitted:
        pointer = code.entry.alloca(word.type)
        b.store(word, pointer)
        return pointer

    def at(pointer: Emitted, single: ir.Type) -> Emitted:
        return b.gep(b.bitcast(pointer, single.as_pointer()), [lane])

    given = [stored(repeated(code, word)) for word in words]
    results = stored(ir.VectorType(result, code.width)(None))
    singles = [word.type.element if is_vector(word) else word.type for word in words]
    with code.each(INT(code.width)) as lane:
        b.store(emit(*map(b.load, map(at, given, singles))), at(results, result))
    return b.load(results)


def intrinsic(code: Code, name: str, result: ir.Type, *words: Emitted) -> Emitted:
    """One of LLVM's own functions, which take lanes as well."""
    suffix = "f64" if words[0].type == like(words[0], FLOAT) else "i64"
    prefix = f"v{code.width}" if is_vector(words[0]) else ""
    return code.external(f"llvm.{name}.{prefix}{suffix}", result, *words)
