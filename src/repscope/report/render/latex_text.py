"""A user's words and formulas as LaTeX source that shows them, and can do nothing else."""

import re
import unicodedata
from functools import cache

from matplotlib.mathtext import MathTextParser


def _pairs(text: str) -> dict[str, str]:
    """Words such as `±\\pm`, each as its first character and the rest."""
    return {word[0]: word[1:] for word in text.split()}


_SYMBOLS = _pairs(
    r"""
    α\alpha β\beta γ\gamma δ\delta ε\epsilon ϵ\epsilon ζ\zeta η\eta θ\theta ϑ\vartheta ι\iota
    κ\kappa λ\lambda μ\mu µ\mu ν\nu ξ\xi οo π\pi ϖ\varpi ρ\rho ϱ\varrho ς\varsigma σ\sigma τ\tau
    υ\upsilon φ\phi ϕ\phi χ\chi ψ\psi ω\omega Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma
    Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega Α\mathrm{A} Β\mathrm{B} Ε\mathrm{E} Ζ\mathrm{Z} Η\mathrm{H}
    Ι\mathrm{I} Κ\mathrm{K} Μ\mathrm{M} Ν\mathrm{N} Ο\mathrm{O} Ρ\mathrm{P} Τ\mathrm{T} Χ\mathrm{X}
    ±\pm ∓\mp −- ′' ″{}'' ·\cdot ⋅\cdot ×\times ÷\div ∗\ast ∘\circ ⊕\oplus ⊗\otimes ⊙\odot
    ⋆\star
    ≤\leq ≥\geq ≠\neq ≈\approx ≃\simeq ≡\equiv ∼\sim ∝\propto ≪\ll ≫\gg ⊥\perp ∥\parallel ‖\| ∣\mid
    ∈\in ∉\notin ⊂\subset ⊃\supset ⊆\subseteq ⊇\supseteq ∪\cup ∩\cap ∅\emptyset ∧\wedge ∨\vee ¬\neg
    ∀\forall ∃\exists ∞\infty ∂\partial ∇\nabla ∆\Delta ∑\sum ∏\prod ∫\int √\surd ℓ\ell
    ⟨\langle ⟩\rangle →\rightarrow ←\leftarrow ↔\leftrightarrow ↑\uparrow ↓\downarrow ↦\mapsto
    ⇒\Rightarrow ⇐\Leftarrow ⇔\Leftrightarrow
    """
)
"""The maths for each character that pdfLaTeX does not take as it is."""
_TEXT_ESCAPES = (
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}
    | _pairs(r"\\textbackslash{} ~\textasciitilde{} ^\textasciicircum{}")
    | _pairs(r"<\textless{} >\textgreater{} |\textbar{}")
)
_SCRIPTS = {"<super>": "^", "<sub>": "_"}
_TOKEN = re.compile(r"\\text\s*\{|\\hspace\s*\{[-+\d. ]*\}|\\[a-zA-Z]+|\\.|.", re.DOTALL)


def escape_character(character: str) -> str:
    """One character, for use outside maths."""
    if symbol := _symbol(character):
        return f"${symbol}$"
    return _TEXT_ESCAPES.get(character, character)


@cache
def escape_formula(formula: str) -> str:
    r"""One of Matplotlib's formulas, between its $ signs.

    Matplotlib knows no command that reaches outside a formula. But it takes anything inside
    `\text{…}` as plain words, which LaTeX would run, so those words are escaped.
    """
    source, without_words = "", ""
    tokens = _TOKEN.findall(formula)
    while tokens:
        token = tokens.pop(0)
        if re.fullmatch(r"\\text\s*\{", token):
            source += rf"{{\textrm{{{_escape_words(_take_group(tokens))}}}}}"
            without_words += "{x}"
        else:
            source += _math_token(token)
            without_words += token
    try:
        MathTextParser("path").parse(f"${without_words}$")
    except ValueError:
        return _escape_words(formula)
    return f"${source}$"


def needs_unicode_engine(source: str) -> bool:
    """Whether some LaTeX has a letter outside the Latin alphabet, such as a Chinese one."""
    return any(
        character.isalpha() and not unicodedata.name(character, "").startswith("LATIN")
        for character in source
    )


def _escape_words(words: str) -> str:
    return "".join(map(escape_character, words))


def _symbol(character: str) -> str | None:
    """The maths for a symbol, a superscript or a subscript."""
    kind, _, code = unicodedata.decomposition(character).partition(" ")
    if kind in _SCRIPTS and " " not in code:
        base = chr(int(code, 16))
        return f"{{}}{_SCRIPTS[kind]}{{{_SYMBOLS.get(base, base)}}}"
    return _SYMBOLS.get(character)


def _math_token(token: str) -> str:
    if token in ("&", "%", "#"):
        return "\\" + token
    if token.startswith(r"\hspace"):  # Matplotlib's lengths have no unit
        return token.replace("}", "em}")
    if len(token) > 1 or token.isascii():
        return token
    symbol = _symbol(token)
    return f"{symbol} " if symbol else rf"{{\textrm{{{token}}}}}"


def _take_group(tokens: list[str]) -> str:
    """Remove the tokens up to the brace that closes an open group, and give them as text."""
    taken, depth = "", 1
    while tokens:
        token = tokens.pop(0)
        if token == "}":
            depth -= 1
        elif token.endswith("{") and token != r"\{":
            depth += 1
        if depth == 0:
            break
        taken += token
    return taken
