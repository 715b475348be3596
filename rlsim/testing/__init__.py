"""The checks of `rlsim check`, for a plugin's own tests.

In a pytest file::

    @pytest.mark.parametrize("case", rlsim.testing.cases(MyTD), ids=str)
    def test_conforms(case):
        case()
"""

from rlsim.testing.suite import Case, Finding, cases, check

__all__ = ["Case", "Finding", "cases", "check"]
