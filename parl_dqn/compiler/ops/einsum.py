"""Paddle's einsum, as products of two operands at a time."""

from string import ascii_letters

from parl_dqn.compiler.graph import Invalid, Node, Unsupported, stands_for
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.products import Contract
from parl_dqn.compiler.ops.reductions import total
from parl_dqn.compiler.ops.shapes import reshape, transpose

Term = tuple[Node, str]  # a tensor, and a letter for each axis


@stands_for("einsum")
def einsum(equation: str, operands: tuple[Node, ...]) -> Node:
    terms, out = _parsed(equation.replace(" ", ""), operands)
    product = terms[0]
    for number, term in enumerate(terms[1:], 2):
        product = _product(product, term, out + "".join(letters for _, letters in terms[number:]))
    x, letters = _summed(product, out)
    return transpose(x, [*map(letters.index, out)])


def _parsed(equation: str, operands: tuple[Node, ...]) -> tuple[list[Term], str]:
    given, arrow, out = equation.partition("->")
    words = given.split(",")
    counts = [
        x.ndim - len(word.replace("...", "")) for x, word in zip(operands, words, strict=True)
    ]
    dots = "".join(letter for letter in ascii_letters if letter not in equation)[: max(counts)]
    words = [word.replace("...", dots[len(dots) - count :]) for word, count in zip(words, counts)]
    if not arrow:
        out = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    if any(len(word) != x.ndim for x, word in zip(operands, words)):
        raise Invalid(f"{equation} does not fit its operands")
    if any(len(set(word)) < len(word) for word in words):
        raise Unsupported("it takes a diagonal")
    return [(real(x), word) for x, word in zip(operands, words)], out.replace("...", dots)


def _summed(term: Term, kept: str) -> Term:
    x, letters = term
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    return total(x, axes) if axes else x, "".join(k for k in letters if k in kept)


def _product(first: Term, second: Term, kept: str) -> Term:
    (a, left), (b, right) = _summed(first, kept + second[1]), _summed(second, kept + first[1])
    shared = [letter for letter in left if letter in right]
    rows, columns = ([k for k in side if k not in shared] for side in (left, right))
    fits = all(a.shape[left.index(k)] == b.shape[right.index(k)] for k in shared)
    if fits and rows and columns and set(shared) - set(kept):
        out = "".join([*(letter for letter in shared if letter in kept), *rows, *columns])
        return Contract(left, right, out)(a, b), out
    every = left + "".join(columns)
    return _summed((_aligned(a, left, every) * _aligned(b, right, every), every), kept)


def _aligned(x: Node, letters: str, every: str) -> Node:
    sizes = [x.shape[letters.index(k)] if k in letters else 1 for k in every]
    return reshape(transpose(x, [letters.index(k) for k in every if k in letters]), sizes)
