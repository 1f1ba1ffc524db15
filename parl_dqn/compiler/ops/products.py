"""Matrix products."""

from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from parl_dqn.compiler.graph import Invalid, Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.elementwise import common_shape
from parl_dqn.compiler.ops.reductions import total
from parl_dqn.compiler.ops.shapes import expand, reshape, squeeze, unsqueeze
from parl_dqn.compiler.steps import Builder, Product
from parl_dqn.compiler.views import Shape, View


@dataclass(frozen=True)
class Linear(Op):
    """A product. Once gradients are taken, it may absorb a bias, as a third argument, and ReLU."""

    relu: bool = field(default=False, kw_only=True)

    def column_axis(self) -> int:
        return -1

    def is_bias(self, node: Node, other: Node) -> bool:
        axis = self.column_axis()
        return other.ndim >= -axis and other.shape[axis] == other.size == node.shape[axis]

    def add_product(
        self, to: Builder, a: View, b: View, c: View, batch: int, rows: int, bias: tuple[View, ...]
    ) -> None:
        to.add(Product(a, b, c, batch, rows, bias_row(to, bias), self.relu))


def bias_row(to: Builder, bias: tuple[View, ...]) -> View | None:
    return to.dense(bias[0]).with_axes([(bias[0].size, 1)]) if bias else None


@dataclass(frozen=True)
class Contract(Linear):
    """einsum(f"{left},{right}->{out}"), where each letter stands in at least two of the three."""

    left: str
    right: str
    out: str

    def shape(self, a: Node, b: Node, *bias: Node) -> Shape:
        sizes = dict(zip(self.left, a.shape, strict=True))
        if any(sizes.setdefault(k, n) != n for k, n in zip(self.right, b.shape, strict=True)):
            raise Invalid(f"shapes {a.shape} and {b.shape} cannot be multiplied")
        return tuple(sizes[letter] for letter in self.out)

    def gradient(self, node: Node, g: Node) -> tuple[Node, Node]:
        a, b = node.args
        by_left = Contract(self.out, self.right, self.left)(g, b)
        return by_left, Contract(self.left, self.out, self.right)(a, g)

    def is_bias(self, node: Node, other: Node) -> bool:
        return super().is_bias(node, other) and self._letters()[3] == [self.out[-1]]

    def lower(self, to: Builder, node: Node, a: View, b: View, *bias: View) -> View:
        batch, rows, inner, columns = self._letters()
        sides = [(a, self.left), (b, self.right)]
        (a, left), (b, right) = sides if self.out[-1] in self.right else sides[::-1]
        order = [self.out.index(letter) for letter in batch + rows + columns]
        out = to.new(node.shape, order)
        a = a.transpose(map(left.index, batch + rows + inner))
        b = b.transpose(map(right.index, batch + inner + columns))
        self.add_product(to, a, b, out.transpose(order), len(batch), len(rows), bias)
        return out

    def _letters(self) -> tuple[list[str], ...]:
        """Those of the batch, the rows, the inner terms and the columns, which have the last."""
        left, right = (self.left, self.right)[:: 1 if self.out[-1] in self.right else -1]
        return (
            [letter for letter in self.out if letter in left and letter in right],
            [letter for letter in self.out if letter not in right],
            [letter for letter in left if letter not in self.out],
            [letter for letter in self.out if letter not in left],
        )


@stands_for("matmul", "bmm", "mm", "mv")
def matmul(x: Node, y: Node, transpose_x: bool = False, transpose_y: bool = False) -> Node:
    if (transpose_x and x.ndim == 1) or (transpose_y and y.ndim == 1):
        raise Unsupported("it transposes a vector")
    if real(x).ndim == 1:
        out = matmul(unsqueeze(x, 0), y, False, transpose_y)
        return squeeze(out, -1 if y.ndim == 1 else -2)
    if real(y).ndim == 1:
        return squeeze(matmul(x, unsqueeze(y, 1), transpose_x), -1)
    batch = common_shape(x.shape[:-2], y.shape[:-2])
    x, y = (m if m.ndim == 2 else expand(m, (*batch, *m.shape[-2:])) for m in (x, y))
    left = ascii_uppercase[: x.ndim - 2] + ("ki" if transpose_x else "ik")
    right = ascii_uppercase[: y.ndim - 2] + ("jk" if transpose_y else "kj")
    return Contract(left, right, ascii_uppercase[: len(batch)] + "ij")(x, y)


@stands_for("nn.functional.linear")
def linear(x: Node, weight: Node, bias: Any = None) -> Node:
    return matmul(x, weight) if bias is None else matmul(x, weight) + bias


@stands_for("_C_ops.bilinear")
def bilinear(x: Node, y: Node, weight: Node, bias: Any) -> Node:
    out = total(Contract("ni", "oij", "noj")(real(x), weight) * unsqueeze(real(y), 1), -1)
    return out if bias is None else out + bias


@stands_for("outer")
def outer(x: Node, y: Node) -> Node:
    return reshape(x, [-1, 1]) * reshape(y, [1, -1])


@stands_for("dot")
def dot(x: Node, y: Node) -> Node:
    if x.shape != y.shape:
        raise Unsupported("its vectors differ in shape")
    return total(x * y, -1)
