"""Plugins and their parameters as command-line text: `n-step n=1,4,16 alpha=0.1`."""

import ast
import contextlib
import itertools
import re
import shlex
import tomllib
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from rlsim.core import memory
from rlsim.core.errors import InputError

_LABELS = ("terminal", "start", "states", "actions", "ignore")
"""The parameters of the source `model` that hold labels."""
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
"""An apostrophe within a word opens nothing."""
_DEEPEST = 20


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were on the command line."""
    return {key: each for key, each in options.items() if each not in (None, ())}


def for_parameter(name: str, kinds: tuple[Any, ...], help: str) -> click.Option:
    """The flag for a parameter that may take these types."""
    flag = f"--{name.replace('_', '-')}"
    if kinds == (bool,):
        return click.Option([flag], is_flag=True, help=help)
    origins = [typing.get_origin(kind) for kind in kinds]
    if str in kinds:
        return click.Option([flag], multiple=Sequence in origins, help=help)
    choices = typing.get_args(kinds[0]) or ("True", "False")
    return click.Option([flag], type=click.Choice(choices, case_sensitive=False), help=help)


def in_place_of_keywords(message: str, options: Sequence[click.Parameter]) -> str:
    """The message with `ends='order', weight=False` as `--ends order --weight False`."""
    text = r"'(?:[^'\\\n]|\\.)*'|\"(?:[^\"\\\n]|\\.)*\""
    literal = rf"{text}|\[(?:{text})(?:, (?:{text}))*\]|True|False|\d+(?:\.\d+)?(?:e-\d+)?"
    takes_several = {str(option.name): option.multiple for option in options}
    keyword = rf"({'|'.join(takes_several)})=({literal})"

    def as_flag(found: re.Match[str]) -> str:
        given = ast.literal_eval(found[2])
        words = given if isinstance(given, list) else [str(given)]
        if takes_several[found[1]]:
            words = ['"' + x.replace('"', '""') + '"' if "," in x else x for x in words]
        word = shlex.quote(",".join(words))
        return f"--{found[1].replace('_', '-')} {word}"

    return re.sub(rf"(?<!\S){keyword}(,(?= \w+=))?", as_flag, message)


def plugin_table(text: str | Sequence[str]) -> dict[str, Any]:
    """The table that an experiment file would hold for this plugin, from its text or words."""
    words = [text] if isinstance(text, str) else list(text)
    try:
        lone_file = ".py:" in words[0] and "=" not in words[0]  # whose path may hold spaces
        name, *settings = words if lone_file or len(words) > 1 else _split(words[0])
    except ValueError:
        raise InputError(f"cannot read {text!r}: expected NAME key=value ...") from None
    table: dict[str, Any] = {"name": name}
    for setting in settings:
        key, equals, typed = setting.partition("=")
        typed = typed.removesuffix(",") or typed  # as keywords are pasted from a refusal
        if not (key and equals):
            raise InputError(f"cannot read {setting!r} after {name}: expected key=value")
        read = _labels if name == "model" and key in _LABELS else value
        *outer, key = key.split(".", 1 if name == "model" else -1)  # a state's label may hold dots
        inner = _inner(table, outer)
        if isinstance(inner.get(key), dict):
            raise InputError(f"put {setting} before the parameters that belong to it")
        inner[key] = (
            typed
            if key in ("path", "label", "sheet") or (key, typed) == ("decimal", ",")
            else read(typed)
        )
    return table


def policy(text: str) -> Any:
    """A name or a file as it is, or else a list or a table of actions: `1,0`, `{a="x", b="y"}`."""
    is_data = text.startswith(("[", "{")) or (
        ("," in text or text.isdigit()) and not Path(text).is_file()
    )
    if not is_data:
        return text
    found = value(text) if text.startswith(("[", "{")) else _labels(text)
    return found if isinstance(found, list | dict) else [found]


def gammas(text: str) -> float | list[float]:
    """One discount, or a list of them to sweep: `0.9`, `0.5,0.9`."""
    try:
        found = [float(item) for item in str(text).removeprefix("[").removesuffix("]").split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor a list, as 0.5,0.9") from None
    return found if len(found) > 1 else found[0]


def probes(text: str) -> Any:
    """A count, or states: `50`, `[[-0.5,0],[0.3,0.04]]`, or with one part `0.1,0.5`."""
    found = value(text)
    if not isinstance(found, int | list):
        raise click.BadParameter(
            f'{text!r} is neither a count nor a list of states, as "[[-0.5,0],[0.3,0.04]]"'
        )
    return found


def question_table(text: str) -> dict[str, Any]:
    """The table that `[[questions]]` would hold, from `reward=1 gamma=0.5,0.9 label='to go'`."""
    table: dict[str, Any] = {}
    for setting in filter(None, _apart(text, " \t\n")):
        key, _, typed = setting.removesuffix(",").partition("=")  # a label has commas between them
        if not (key and typed):
            raise InputError(
                f"cannot read {setting!r} in the question {text!r}: expected key=value"
            )
        if key in table:
            raise InputError(f"the question {text!r} has {key} twice; to sweep it, write {key}=a,b")
        if key == "label":
            table[key] = _unquoted(typed)
        elif key == "policy" and typed.isdigit():
            table[key] = policy(typed)
        else:
            table[key] = _nested(typed, _labels if key == "visits" else _number_or_text)
    return table


def selector(text: str) -> str | dict[str, Any]:
    """What `Result.select` takes, from a label as printed or from `[NAME] key=value ...`."""
    found = re.fullmatch(r"(?:(.*?) +)??((?:[\w.]+=\S+ *)+)", text)
    if not found or text.endswith(")") or text.count("(") != (found[1] or "").count("("):
        return text
    settings = (setting.partition("=") for setting in _split(found[2]))
    return ({"name": found[1]} if found[1] else {}) | {k: value(v) for k, _, v in settings}


def _inner(table: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """Where `features=fourier features.order=5` puts the order: in the table of that plugin."""
    for key in keys:
        held = table.get(key, {})
        if not isinstance(held, str | dict):
            raise InputError(f"{key}.… needs one name before it, as in {key}=NAME; not {held!r}")
        table[key] = {"name": held} if isinstance(held, str) else held
        table = table[key]
    return table


def _split(text: str) -> list[str]:
    """As a shell would, but leaving the backslashes of Windows paths."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    return list(words)


def _apart(text: str, separators: str) -> list[str]:
    """Split at the separators that are outside all quotes and brackets."""
    pieces, depth = [""], 0
    for token in re.findall(rf"{_QUOTED}|.", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token in separators and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    if depth:
        raise InputError(f"the brackets in {text!r} do not match; quote a label that holds one")
    return [piece.strip() for piece in pieces]


def _nested(text: str, read: Callable[[str], Any]) -> Any:
    """Lists and tables, whose texts need no quotes. Text in round brackets is a state's label."""
    if max(itertools.accumulate((c in "[{") - (c in "]}") for c in text), default=0) > _DEEPEST:
        raise InputError(f"{text:.20}... is nested too deeply to read")
    if len(items := _apart(text, ",")) > 1:
        return [_nested(item, read) for item in items]
    if text.startswith("[") and text.endswith("]"):
        return [_nested(item, read) for item in _apart(text[1:-1], ",") if item]
    if text.startswith("{") and text.endswith("}"):
        table = {}
        for item in filter(None, _apart(text[1:-1], ",")):
            *label, typed = _apart(item, "=")
            key = _unquoted("=".join(label))
            if not (key and typed) or key in table:
                raise InputError(f"cannot read {item!r} in {text}: expected state=value, once each")
            table[key] = _nested(typed, read)
        return table
    return _unquoted(text) if re.search(rf"{_QUOTED}|[(\[]", text) else read(text)


def _unquoted(text: str) -> str:
    """Those inside a tuple belong to its label."""
    return text if text.startswith("(") else re.sub(_QUOTED, lambda found: found[0][1:-1], text)


def _number_or_text(text: str) -> Any:
    found = value(text)
    return found if type(found) in (int, float, list) else text


def _labels(text: str) -> Any:
    """As `value`, but a label stays as it was typed: 1.10 is not 1.1, nor 1_0 ten."""
    if text.startswith(("[", "{", '"', "'")):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {text}", parse_float=str)["value"]
        if text.startswith("[") and text.endswith("]"):  # a list that has no quotes
            return [_labels(item.strip()) for item in text[1:-1].split(",")]
    found = value(text)
    if "," in text:
        flags = all(isinstance(item, bool) for item in found)
        return found if flags else [_labels(item) for item in text.split(",")]
    if isinstance(found, list) and found and text == f"{found[0]}:{found[-1] + 1}":
        return found
    return found if isinstance(found, int) and str(found) == text else text


def value(text: str) -> Any:
    """A TOML value, a list separated by commas, a range `a:b` of whole numbers, or plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    except RecursionError:
        raise InputError(f"{text:.20}... is nested too deeply to read") from None
    if text.startswith("["):  # TOML has no .5
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(text)
        if re.fullmatch(r"\[[^][]+\]", text):  # a shell has taken the quotes from its texts
            return [value(item.strip()) for item in text[1:-1].split(",")]
    if "," in text:
        return [value(item) for item in text.split(",")]
    first, colon, last = text.partition(":")
    if colon and first.isdigit() and last.isdigit():
        memory.refuse_oversize(40 * (int(last) - int(first)), f"the range {text}; shorten it")
        return list(range(int(first), int(last)))
    if "." in text and text.lstrip("-").replace(".", "", 1).isdigit():
        return float(text)
    return {"True": True, "False": False}.get(text, text)
