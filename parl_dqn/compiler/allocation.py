"""Sharing memory between buffers that are never needed at once, so that it stays in the cache."""

from collections.abc import Sequence

from parl_dqn.compiler.steps import Step, touched
from parl_dqn.compiler.views import Buffer

# Below this, sharing saves nothing, and would only stop steps from running side by side.
_SHARED_FROM = 2048


def share_buffers(parts: Sequence[Sequence[Step]]) -> dict[Buffer, Buffer]:
    """For each buffer of the steps, the one whose memory it uses. Every view is checked here."""
    uses: list[list[Buffer]] = []
    first_part: dict[Buffer, int] = {}
    last_use: dict[Buffer, int | None] = {}
    for index, part in enumerate(parts):
        for step in part:
            views = [view for side in touched(step) for view in side]
            for view in views:
                view.require_inside()
                own_part = first_part.setdefault(view.buffer, index) == index
                last_use[view.buffer] = len(uses) if own_part else None
            uses.append(list(dict.fromkeys(view.buffer for view in views)))

    owner: dict[Buffer, Buffer] = {}
    free: list[Buffer] = []
    for index, buffers in enumerate(uses):
        shareable = [b for b in buffers if b.data is None and not b.kept and b.size >= _SHARED_FROM]
        for buffer in buffers:
            if buffer not in owner:
                fits = [room for room in free if buffer.size <= room.size <= 2 * buffer.size]
                owner[buffer] = fits[-1] if fits and buffer in shareable else buffer
                free = [room for room in free if room is not owner[buffer]]
        free += [owner[buffer] for buffer in shareable if last_use[buffer] == index]
    return owner
