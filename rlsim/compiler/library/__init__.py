"""The functions of Python and NumPy that compiled code can call.

Primitives emit their own code. The rest are plain Python, which is translated like a user's helper
and so works in lanes too. It is never run as it stands.
"""

from rlsim.compiler.library import (  # noqa: F401
    arrays,
    buffers,
    callbacks,
    driving,
    linear_algebra,
    loops,
    mathematics,
    operators,
    ordering,
    random,
    reductions,
    reshaping,
    shapes,
)
