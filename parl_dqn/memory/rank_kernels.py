"""A treap that keeps slots in order of error, so that exact ranks cost O(log n).

Row `slot + 1` of `links` is that slot's node, and row 0 is the empty tree. Larger errors come
first, and among equal errors newer ids. A node's height is a hash of its row.
"""

import numpy as np

from parl_dqn._common.jit import helper, kernel

LEFT, RIGHT, PARENT, SIZE, ID = range(5)


@helper
def _height(node: int) -> int:
    mixed = np.uint64(node) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> np.uint64(29))  # type: ignore[return-value]


@helper
def _relink(links: np.ndarray, old: int, new: int) -> None:
    """Hangs `new` where `old` hangs. The root hangs to the left of row 0."""
    parent = links[old, PARENT]
    links[parent, LEFT if links[parent, LEFT] == old else RIGHT] = new
    links[new, PARENT] = parent


@helper
def _rotate_up(links: np.ndarray, node: int) -> None:
    parent = links[node, PARENT]
    side = LEFT if links[parent, LEFT] == node else RIGHT
    inner = links[node, 1 - side]
    _relink(links, parent, node)
    links[parent, side], links[inner, PARENT] = inner, parent
    links[node, 1 - side], links[parent, PARENT] = parent, node
    links[node, SIZE] = links[parent, SIZE]
    links[parent, SIZE] = 1 + links[inner, SIZE] + links[links[parent, 1 - side], SIZE]


@kernel
def remove(links: np.ndarray, node: int) -> None:
    if not links[node, SIZE]:
        return
    while links[node, LEFT] and links[node, RIGHT]:
        left, right = links[node, LEFT], links[node, RIGHT]
        _rotate_up(links, left if _height(left) > _height(right) else right)
    parent = links[node, PARENT]
    _relink(links, node, links[node, LEFT] + links[node, RIGHT])
    while parent:
        links[parent, SIZE] -= 1
        parent = links[parent, PARENT]
    links[node, :] = 0


@kernel
def place(links: np.ndarray, keys: np.ndarray, ids: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(ids)):
        node = ids[i] % (len(links) - 1) + 1
        remove(links, node)
        keys[node], links[node, ID], links[node, SIZE] = errors[i], ids[i], 1
        parent, side = 0, LEFT
        while links[parent, side]:
            parent = links[parent, side]
            links[parent, SIZE] += 1
            tied = errors[i] == keys[parent] and ids[i] > links[parent, ID]
            side = LEFT if errors[i] > keys[parent] or tied else RIGHT
        links[parent, side], links[node, PARENT] = node, parent
        while links[node, PARENT] and _height(node) > _height(links[node, PARENT]):
            _rotate_up(links, node)


@kernel
def nodes_at(links: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> None:
    """The node at each rank, counted from 0; row 0 for a rank past the end."""
    for i in range(len(ranks)):
        node, rank = links[0, LEFT], ranks[i]
        while node:
            ahead = links[links[node, LEFT], SIZE]
            if rank == ahead:
                break
            if rank < ahead:
                node = links[node, LEFT]
            else:
                node, rank = links[node, RIGHT], rank - ahead - 1
        out[i] = node
