"""A user's text in a table, so that it stays text."""

import re
import unicodedata

# What Markdown could read as markup. An underscore within a word, as in n_step, is none.
_MARKUP = re.compile(r"[*`|<~$&]|\\(?![^\W_])|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])")
_SIGNS = {
    **{"≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty", "∈": "in", "∼": "sim"},
    **{"√": "surd", "∑": "Sigma", "∆": "Delta", "∇": "nabla", "∂": "partial", "∗": "ast"},
    **{"ϵ": "epsilon", "ϕ": "phi", "ς": "varsigma", "ε": "varepsilon", "φ": "varphi"},
}
_LATEX = {
    **{sign: "\\" + sign for sign in "{}$&#%_"},
    **{sign: f"{{{sign}}}" for sign in "[*'"},  # a row must not begin with one, nor '' be a quote
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "-": "-{}",  # two would become a dash
    "−": "$-$",
    "′": "$'$",
    **{sign: f"$\\{name}$" for sign, name in _SIGNS.items()},
}


def one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def markdown_cell(text: str) -> str:
    return one_line(_MARKUP.sub(r"\\\g<0>", text))


def csv_cell(text: str) -> str:
    """A spreadsheet would run it as a formula, if it began with one of these signs."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + one_line(text)


def marked_csv(text: str) -> str:
    """Without a byte-order mark, Excel takes UTF-8 for the local encoding."""
    return text if text.isascii() else "\N{BOM}" + text


def latex_cell(text: str) -> str:
    return "".join(_LATEX.get(letter) or _greek(letter) for letter in one_line(text))


def _greek(letter: str) -> str:
    """pdfLaTeX has them only in mathematics, and not those that look like Latin ones."""
    if letter in (latin := dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo"))):
        return latin[letter]
    if not ("α" <= letter <= "ω" or "Α" <= letter <= "Ω"):
        return letter
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.capitalize() if letter.isupper() else name.lower()}$"
