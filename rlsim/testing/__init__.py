"""The checks of `rlsim check`, for a plugin's own tests. See `cases` and `check`."""

from rlsim.testing.suite import Case, Finding, cases, check

__all__ = ["Case", "Finding", "cases", "check"]
