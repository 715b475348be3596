"""Labels that a spreadsheet, LaTeX, Markdown or matplotlib could take for markup."""

LABELS = [
    "=1+1",
    "{=A1}",
    "-2+3",
    "@x",
    "$a_b^{$ 100% #1 & ~\\",
    "a|b *c* <i>",
    "[x] λ",
    "_hidden",
    "http://example.com",
]
