"""Any text as LaTeX that pdflatex sets without a package, and about how wide it will be."""

import re
import unicodedata

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon"
_MATHS = {
    "αβγδεζηθικλμνξοπρςστυφχψω": f"{_GREEK} phi chi psi omega",
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
    "±×÷·≤≥≠≈∞∈∑∇": "pm times div cdot leq geq neq approx infty in Sigma nabla",
    "→←↑↓†‡": "to leftarrow uparrow downarrow dagger ddagger",
}
_LETTERS = dict(zip("ßæÆœŒøØłŁı…", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L", "i", "dots"], strict=True))
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_SIGNS = (
    {sign: f"$\\{name}$" for signs, names in _MATHS.items() for sign, name in zip(signs, names.split(), strict=True)}
    | {sign: f"\\{name}{{}}" for sign, name in _LETTERS.items()}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο’‘−", "ABEZHIKMNOPTXo'`-", strict=True))
    | {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "“": "``", "”": "''", "–": "--", "—": "---"}
    | {"²": "$^2$", "³": "$^3$", "°": r"$^\circ$"}
)
LONG_WORD = 18  # characters, above which a word may be broken
# Upper bounds in points, for Computer Modern at 8 pt.
_WIDTHS = [
    (r"[il.,:;!|'\[\]]", 2.4),
    (r"[ fjtrsI()-]", 3.4),
    (r"[\dacegoz*/]", 4.3),
    (r"[a-ln-vxy_]", 4.8),
    (r"[A-LN-VX-Z]", 6.7),
    (r"[m%@+<>&#=±w]", 7.1),
]
WIDEST = 8.8


def escaped(text: str) -> str:
    """A character that LaTeX's own fonts lack is shown as its code point, as in [U+65E5]."""
    return " ".join(_word(re.sub('^"', "“", word)) for word in unicodedata.normalize("NFC", text).split())


def width(text: str) -> float:
    shown = "".join(each if _sign(each) else _code_point(each) for each in text)
    return sum(next((size for kind, size in _WIDTHS if re.match(kind, each)), WIDEST) for each in shown)


def _word(word: str) -> str:
    signs = [_sign(each) or f"{{{_code_point(each)}}}" for each in word]
    breakable = width(word) > LONG_WORD * 5
    joined = (r"\allowbreak{}" if breakable else "").join(signs)
    return re.sub("-(?=-)", "-{}", joined) if "--" in word else joined


def _sign(character: str) -> str | None:
    if character in _SIGNS or " " <= character <= "~":
        return _SIGNS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFKD", character))
    if base in _SIGNS and not marks:
        return _SIGNS[base]
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return None


def _code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"
