"""Questions and discounts as command-line text."""

import tomllib

import click
import pytest

import rlsim
from rlsim.cli import flags


@pytest.mark.parametrize(
    ("text", "toml"),
    [
        (
            "reward=1 policy=optimal label='steps home'",
            'reward = 1\npolicy = "optimal"\nlabel = "steps home"',
        ),
        ("gamma=0.5,.9", "gamma = [0.5, 0.9]"),
        ("gamma=[0.5, 0.9]", "gamma = [0.5, 0.9]"),
        ("reward=-1e-3, gamma=0.9", "reward = -1e-3\ngamma = 0.9"),
        ("visits=each", 'visits = "each"'),
        ("visits=0:3", "visits = [0, 1, 2]"),
        ("visits=1.10,007,7,true", 'visits = ["1.10", "007", 7, "true"]'),
        ("visits='a,b',\"c d\"", 'visits = ["a,b", "c d"]'),
        ("visits=o'clock label=it's", 'visits = "o\'clock"\nlabel = "it\'s"'),
        ("visits=(13, 2, False)", 'visits = "(13, 2, False)"'),
        ("visits=(0,1),('a','b')", "visits = ['(0,1)', \"('a','b')\"]"),
        ("visits=':-('", 'visits = ":-("'),
        ("gamma={0=0}", "gamma = {0 = 0}"),
        ("reward={a=1,b=-2}", "reward = {a = 1, b = -2}"),
        ("reward={1.10 = 1, 'a=b' = .5}", 'reward = {"1.10" = 1, "a=b" = 0.5}'),
        ("reward={(0, 1)=1},{a=2}", 'reward = [{"(0, 1)" = 1}, {a = 2}]'),
        ("reward=cost", 'reward = "cost"'),
        ("reward='2024'", 'reward = "2024"'),
        ("reward=status=cancelled", 'reward = "status=cancelled"'),
        ("reward=status='on hold'", 'reward = "status=on hold"'),
        ("policy=left,right", 'policy = ["left", "right"]'),
        ("policy=1,0", "policy = [1, 0]"),
        ("policy=1", "policy = [1]"),
        ("policy={a=go,b={go=0.5,stay=0.5}}", 'policy = {a = "go", b = {go = 0.5, stay = 0.5}}'),
        (r"policy=data\new.csv", r"policy = 'data\new.csv'"),
        ("label=1,2", 'label = "1,2"'),
    ],
)
def test_a_question_is_the_table_that_a_file_would_hold(text, toml):
    assert flags.question_table(text) == tomllib.loads(toml)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cost", "expected key=value"),
        ("reward=", "expected key=value"),
        ("gamma=0.5, 0.9", "cannot read '0.9'"),
        ("label='steps home", "cannot read 'home'"),
        ("gamma=0.5 gamma=0.9", "gamma twice"),
        ("gamma={0: 0}", "expected state=value"),
        ("reward={a=1,a=2}", "once each"),
        ("visits=(1, 2", "do not match"),
        pytest.param("reward=" + "[" * 2000 + "]" * 2000, "too deeply", id="deep"),
    ],
)
def test_a_question_that_cannot_be_read(text, message):
    with pytest.raises(rlsim.InputError, match=message):
        flags.question_table(text)


def test_one_discount_or_several():
    assert flags.gammas(".9") == 0.9
    assert flags.gammas("0.5,1") == flags.gammas("[0.5, 1]") == [0.5, 1.0]
    with pytest.raises(click.BadParameter, match="neither a number nor a list"):
        flags.gammas("0.5;0.9")
