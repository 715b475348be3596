"""Any text, in LaTeX that needs no package."""

# ruff: noqa: RUF001

import functools
import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

_IN_T1 = "«»‹›‚„ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ˛"
"""LaTeX has their commands, but not in its default font encoding."""
_BUILT_IN = re.compile(
    "[ -~¡-ňŊ-ƒ"  # Latin
    "Ά-ΏΑ-ώϑϕϖϱϵ"  # Greek
    "‐‒–—―‖‘’“”†‡•…‰′″⁰-ₜ€£¥₩₫₦₱℃℉ℏℓ№™ℵ"
    "←↑→↓↔↕↖↗↘↙↦⇐⇑⇒⇓⇔⟵⟶⟷⟸⟹⟺⟨⟩⌈⌉⌊⌋"
    "∀∂∃∆∇∈∉∋∏∑−∓∗∘∙√∝∞∠∣∥∧∨∩∪∫∼≃≅≈≔≠≡≤≥≪≫≺≻⊂⊃⊆⊇⊕⊖⊗⊙⊤⊥⋅⋆⋮⋯△▽○◦]"
)
_OTHER = r"\rlsimchar"
_DEFINITION = (
    r"\providecommand{\rlsimchar}[2]{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else#2\fi\fi}%"
)
"""The character itself where the engine or the document's packages know it, or else a stand-in."""


def escaped(text: str) -> str:
    flat = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    flat = re.sub(r"([-`',])(?=\1)|([!?])(?=`)", r"\g<0>{}", flat)  # or they would join
    return _able_to_open_a_row(flat)


def as_written(text: str) -> str:
    """The user's own LaTeX. A name such as `p_value` is none, and would only stop the compiler."""
    is_a_name = "_" in text and "$" not in text and "\\" not in text
    return escaped(text) if is_a_name else _able_to_open_a_row(text)


def _able_to_open_a_row(latex: str) -> str:
    """The line break or the rule before it would take these characters for its own option."""
    return f"{{}}{latex}" if latex.lstrip().startswith(("[", "*", "(")) else latex


def with_definitions(latex: str) -> str:
    return f"{_DEFINITION}\n{latex}" if _OTHER in latex else latex


@functools.cache
def _character(character: str) -> str:
    if character == "|":
        return r"\textbar{}"
    command = str(unicode_to_latex(character, unknown_char_warning=False))
    if character in _IN_T1:
        return rf"{{\fontencoding{{T1}}\selectfont{command}}}"
    if _BUILT_IN.match(character) and command.isascii():
        return command
    code = f"[U+{ord(character):04X}]"
    if unicodedata.category(character).startswith("C"):
        return f"{{{code}}}"
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", character))
    return f"{_OTHER}{{{character}}}{{{plain if plain.isascii() and plain.isalnum() else code}}}"
