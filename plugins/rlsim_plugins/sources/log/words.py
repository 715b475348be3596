"""Words that say what an unused column is about, where its shape cannot. Each is a pattern."""

import re
from collections.abc import Iterable

import numpy as np

from rlsim import Mask

ENDED = (
    "done|terminal|terminated|termination|end|ended|finished|over|last|final|churn|churned"
    "|episode_end|end_of_episode|episode_done|game_over"
)
CUT = r"truncated|truncation|timed?_?out|time_?limit(\.?_?truncated)?|cut|censor(ed|ing)?"
STILL_GOING = (
    f"{CUT}|time_up|max_steps|unfinished|incomplete|ongoing|in_progress|active|running|alive|open"
)
GONE = "(churn|cancel|terminat|attrit)[a-z]*|dead|death|died|inactive"
FATES = f"{STILL_GOING}|{GONE}"
CODES = "status|code|reason|event|flag"
OUTCOMES = "status|event|outcome"
_PARTICIPLE = "(?!treated|exposed|married|verified)[a-z]+[a-df-z]ed(_(at|on|date|flag))?$"
EVENTS = f"{OUTCOMES}|end|done|exit|left|lost|quit|drop_?out|{_PARTICIPLE}"
"""What may have befallen an episode, such as `lapsed`, or may be a trait of it."""
VERDICTS = "win|won|pass|success"

PERIODS = "year|quarter|month|week|day|period|round|ts|yyyy_?mm(_?dd)?"
WRAPPING = "quarter|month|week|day|hour"
YEAR = "(fiscal_|calendar_)?(year|yr)"
TIMES = rf"(.*_)?({PERIODS}|time|timestamp|date|at|step|seq|tenure)(_(id|index|no|num|number|ms))?"
COUNTDOWNS = "left|remaining|until|to|countdown|clock|timer"


def mentions(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({words})s?(?![a-z])", text.lower().replace(" ", "_")))


def mentioning(texts: Iterable[str], words: str) -> Mask:
    return np.array([mentions(text, words) for text in texts], bool)
