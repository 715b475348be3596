"""The decorator `rlsim.compiled`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from rlsim.compiler import source
from rlsim.core.errors import InputError

_L = TypeVar("_L", bound=type)
_F = TypeVar("_F", bound=Callable[..., Any])


def compiled(cls: _L, /) -> _L:
    """Turn the per-step methods of a plugin or an environment into machine code.

    Put `@rlsim.compiled` above the class. It marks that class alone, and no subclass. The class
    stays ordinary Python, and `rlsim.run(..., compiled=False)` runs it as such, for a debugger or
    `print`. Lines that cannot be compiled are refused before the first step, each with what to
    write instead. `rlsim check` tests that the two forms agree. The source text is needed, so a
    class from standard input, `python -c`, `exec` or a `%%time` cell is refused.

    What is compiled:
        - `on_transition`, and an `on_episode_end` that takes no argument.
        - A learner's `on_transitions`. It then gets batches of one step, which have no `rows`.
        - A controller's `choose_action`, perhaps again for each number of actions.
        - The same hooks of the children that a parent feeds.
        - An environment's `reset`, `step`, `start_at` and `actions_available`. So is a policy
          among its continuous states, if it can be.
        - The `encode` or `indices` of features.
        - The methods, properties and plain functions that these call, including `super()`.

        `on_checkpoint` is compiled too if it can be. Every other hook stays Python, may do
        anything, and shares the same attributes.

    What compiled code can use:
        - Statements: assignment, unpacking, `+=` and its like, `if`, `for`, `while`, `break`,
          `continue`, `return`, `assert`, `raise`, and list comprehensions. A generator may be given
          to `sum`, `min`, `max`, `any`, `all`, `sorted` or `list`.
        - Values: floats, whole numbers, flags, strings, `None`, tuples, named tuples, transitions,
          lists, deques, and arrays of float64, int64 or bool with any number of axes.
        - Attributes of `self` that hold such values, to read or assign, and likewise the attributes
          of your own objects that `on_run_start` has put on `self`.
        - Those objects and random generators, also in a tuple or list, to loop over, index, choose
          among and call, but not to assign.
        - Globals and class attributes, to read only. A dict can be read under a literal key.
        - Operators: all of Python's on numbers and arrays, with broadcasting and `@`; `is` on
          `None` and objects; `==` on strings and tuples; `in` a tuple, list, deque or array.
        - Indices: whole numbers, slices, `...`, `None`, a mask of the whole array, and a mask or an
          integer array on the first axis. To read, each axis may have an integer array.

    Functions:
        These functions and methods can be called::

            Python: abs all any bool divmod enumerate float hasattr int len list max min
                pow range reversed round sorted sum zip
            collections: deque
            math: acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf
                erfc exp exp2 expm1 fabs floor fmod hypot isfinite isinf isnan log log10
                log1p log2 pow sin sinh sqrt tan tanh trunc
            np, operators: add subtract multiply divide floor_divide mod power negative
                positive equal not_equal less less_equal greater greater_equal
                logical_and logical_or logical_not bitwise_and bitwise_or bitwise_xor
                invert left_shift right_shift
            np, by element: abs arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt
                ceil clip copysign cos cosh exp exp2 expm1 fabs floor hypot isclose
                isfinite isinf isnan log log10 log1p log2 logaddexp maximum minimum
                nan_to_num rint round sign sin sinh sqrt square tan tanh trunc where
            np, reductions: all any argmax argmin count_nonzero hypot.reduce
                logaddexp.reduce max mean median min prod std sum var
            np, linear algebra: diag dot inner linalg.inv linalg.norm linalg.solve matmul
                outer trace transpose
            np, other: add.at append arange argsort array asarray bool_ concatenate copy
                cumprod cumsum diff empty empty_like eye flatnonzero float64 full
                full_like identity int64 interp linspace ndim nonzero ones ones_like
                ravel reshape result_type roll searchsorted shape size sort stack zeros
                zeros_like
            an array: T all any argmax argmin argsort astype clip copy cumprod cumsum dot
                dtype fill flatten max mean min ndim nonzero prod ravel reshape round
                searchsorted shape size std sum trace transpose var
            a list: append clear copy count extend insert pop reverse
            a deque: append appendleft clear copy count extend maxlen pop popleft reverse
            self.rng: beta binomial choice exponential gamma geometric integers normal
                permutation poisson random shuffle standard_normal uniform

        They take only their plain arguments, without options such as `out`, `key` or `ddof`:

        - `round` takes no digits, `math.log` no base, and `diff` no `n`.
        - The reductions and `linalg.norm` take `keepdims`. They and `diff` take a matrix's `axis`.
        - `min` and `max` take `default`, and `linalg.norm` any `ord` that needs no singular values.
        - `sort`, `argsort`, `add.at`, `outer`, `choice`, `shuffle` and `permutation` take flat
          arrays, and `choice` always draws with replacement.
        - `concatenate` takes two arrays, `arange` takes whole numbers, `sorted` takes a sequence of
          numbers, and matrix products take no arrays of bool.

    Lists and deques:
        A list or a deque may grow and shrink. It holds one kind of item: numbers, strings,
        transitions or tuples of those, any of which may be `None`. You can loop over it, index it,
        `del` from it without a step, and give it to NumPy. Lists can be added and sliced, but a
        slice cannot be assigned. A list that never changes may hold up to 64 other lists. A
        comprehension may give arrays only if it has no `if`, and goes through a tuple or a list
        that never changes.

    Recorders:
        A compiled recorder cannot have `on_transitions`, and its `on_episode_end` cannot take the
        episode. The learners need not stop for it, yet `run.values` shows their tables as they were
        at each step. To allow that, every learner copies its table each time that a hook which can
        read `run.values` fires.

    Environments:
        The states are numbers, strings or tuples of those, all of one kind, and any may be `None`.
        Continuous ones are arrays.
        `tuple(array)` does not compile, so write the items out or turn a board into one number.
        `__init__` and `close` stay Python. Where a refusal says `on_run_start`, read `__init__`.

    Differences from Python:
        Compiled code gives Python's numbers to 1e-9, and `self.rng` draws the same numbers. A bad
        index, a division by zero and an unset name or attribute raise Python's errors at your line.
        A global, helper or class attribute that you change is followed at once. These things
        differ:

        - Long sums, `exp`, `log`, powers and `linalg.solve` can differ in their last bits and in
          the sign of a zero. Divergence, a test of equality or a nearly singular matrix can magnify
          that.
        - A value that is sometimes whole and sometimes a float is always a float, also in Python
          hooks. It cannot be an index or decide an array's type. That includes `a ** b`, unless `b`
          is a literal.
        - Whole numbers have 64 bits. To outgrow them is an `OverflowError`, even in an int64.
        - These are errors: a whole number's `// 0`, `% 0` or negative shift; a complex power;
          `None` as an index or an element; Python's `sum` of no arrays; `sorted` with NaN; and
          `reshape` of a view such as `m.T`, if the code changes that array.
        - NaN equals nothing, even inside a tuple.
        - An assignment reads all of its right side first, even in `m[1] = m[:, 3]`.
        - `argsort` is always stable. On an unsorted array, `searchsorted` and `interp` give other
          wrong answers than NumPy's.
        - Other code sees changes to a list or an object only after one of the plugin's Python hooks
          has run, or the run has ended. If that code changed it too, the run is refused.
        - A learner may hear many steps and episode ends before the next learner hears any.
        - A compiled `on_checkpoint` runs at once for all the settings that run side by side, in the
          first one's turn. Python hooks keep the order of your list.
        - A field's validator runs when a Python hook next needs the field, and not at each
          assignment. A field with a converter or an `on_setattr` cannot be assigned.
    """
    if not isinstance(cls, type) or not getattr(cls, "can_be_compiled", False):
        name = getattr(cls, "__name__", None) or repr(cls)
        raise InputError(
            "@rlsim.compiled goes above a subclass of rlsim.Learner, rlsim.Recorder, "
            f"rlsim.Features or rlsim.Environment, not {name:.60}"
        )
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    source.remember(filter(inspect.isfunction, members))
    cls._rlsim_compiled = True  # type: ignore[attr-defined]
    return cls


def is_compiled(cls: type) -> bool:
    """Whether this exact class is marked: a subclass does not inherit the mark."""
    return "_rlsim_compiled" in vars(cls)


def trusted(function: _F) -> _F:
    """For rlsim's own code round a plugin's. Its every index is in range, and not negative.

    It is translated as the library is, so no refusal or traceback points into it.
    """
    vars(function)["_rlsim_trusted"] = True
    return function


def is_trusted(function: Callable[..., Any]) -> bool:
    return "_rlsim_trusted" in vars(function)
