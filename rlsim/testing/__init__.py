"""Conformance checks for plugin authors. In a test file:

@pytest.mark.parametrize("case", rlsim.testing.cases(MyTD), ids=str)
def test_conforms(case):
    case()
"""

from rlsim.testing.suite import Case, Finding, cases, check

__all__ = ["Case", "Finding", "cases", "check"]
