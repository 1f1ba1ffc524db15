"""The replay memory: a ring of complete transitions, a storage and a sampler."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from parl_dqn._common.arrays import as_numbers, require_finite, require_like
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.locks import Lock
from parl_dqn._common.ownership import is_own
from parl_dqn.memory import checks, storage_kernels
from parl_dqn.memory.budget import require_fits
from parl_dqn.memory.image_parts import ImageParts
from parl_dqn.memory.sampler import Sampler, Uniform, require_pairs
from parl_dqn.memory.storage import Storage
from parl_dqn.memory.transitions import EXTRAS, Columns, Transitions
from parl_dqn.state import version1
from parl_dqn.state.archive import require_version

Method = TypeVar("Method", bound=Callable[..., Any])

_VERSION = 2  # of `state_dict`
_MORE = "branch_actions", "links"  # optional columns that are no fields of Transitions
_ROW = np.dtype(
    [("action", "i4"), ("reward", "f4"), ("steps", "i4"), ("terminal", "?")], align=True
)


class Sample(NamedTuple):
    """NumPy arrays; per-sample fields are [B]. `next_mask` is None if no mask was ever stored."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminal: np.ndarray
    steps: np.ndarray
    weight: np.ndarray
    ids: np.ndarray
    next_mask: np.ndarray | None = None


def _locked(method: Method) -> Method:
    """Kernels follow links and indices unchecked, so they must never meet a half-made change."""

    @functools.wraps(method)
    def locked(self: "ReplayMemory", *args: Any, **kwargs: Any) -> Any:
        with self._replay_lock:
            return method(self, *args, **kwargs)

    return cast(Method, locked)


class ReplayMemory:
    """Holds the latest transitions in preallocated arrays.

    One thread may append while another samples.

    Args:
        max_size: How many transitions it holds.
        obs_dim: A size or a shape; without it, the first observation decides.
        act_dim: 0, PARL's word for discrete actions. For several at once, an agent sets their
            number.
        sampler: Picks what is replayed; by default `Uniform()`.
        seed: Fixes the draws; without it, the agent's seed does.
        storage: Keeps the observations; without it, the agent picks one that suits them.
        obs_dtype: By default, uint8 and bool images stay so, and all else becomes float32.
    """

    _branches = 0  # numbers in an action, if it is a vector
    _pinned = 0  # the first slots, which hold logged data for good

    def __init__(
        self,
        max_size: int,
        obs_dim: int | Sequence[int] | None = None,
        act_dim: int = 0,
        *,
        sampler: Sampler | None = None,
        seed: int | None = None,
        storage: Storage | None = None,
        obs_dtype: Any = None,
    ) -> None:
        self.max_size = whole_number("max_size", max_size, most=2**62)
        if act_dim != 0:
            raise InputError(f"act_dim must be 0, which stands for discrete actions, not {act_dim}")
        self.sampler = Uniform() if sampler is None else sampler
        _require_free(storage)
        self._storage, self._replay_lock = storage, Lock()
        self._seed = None if seed is None else whole_number("seed", seed, 0)
        self._rng = np.random.default_rng(self._seed)
        self._shape: tuple[int, ...] | None = None
        self._dtype: np.dtype | None = None  # set when the storage is allocated
        self._extras = Columns(self.max_size)
        self._first = self._end = 0  # the ids that are stored
        self._slots_used = 0

        if obs_dim is not None:
            sizes = obs_dim if isinstance(obs_dim, Sequence) else [obs_dim]
            self._shape = tuple(whole_number("obs_dim", size) for size in sizes)
        if self._shape is not None and (obs_dtype is not None or len(self._shape) < 2):
            self._allocate(self._shape, np.dtype(obs_dtype or np.float32))
        else:
            least = self._shape and (storage or Storage()).bytes_needed(
                self.max_size, self._shape, np.dtype(np.uint8)
            )
            require_fits(self.max_size, self.nbytes + (least or 0), known_in_full=False)
        self._rows = np.zeros(self.max_size, _ROW)
        self.sampler.reset(self.max_size)
        for part in (sampler, storage):
            if part is not None:
                vars(part)["_taken"] = "by a memory"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "max_size" and "_rows" in vars(self) and value != self.max_size:
            raise InputError("max_size cannot be changed; make a new ReplayMemory of that size")
        if name == "sampler" and value is not vars(self).get(name, self):
            self._change_sampler(value)
        else:
            super().__setattr__(name, value)

    def _change_sampler(self, sampler: Sampler) -> None:
        """To a new sampler, the transitions that are stored are all new."""
        if not isinstance(sampler, Sampler):
            raise InputError(f"sampler must be a Sampler such as Proportional(), not {sampler!r}")
        _require_free(sampler)
        if "_rows" not in vars(self):  # the constructor sets it up
            vars(self)["sampler"] = sampler
            return
        with self._replay_lock:
            sampler.reset(self.max_size)
            turn = min(self._end, self._first - self._first % self.max_size + self.max_size)
            for ids in filter(None, (range(self._first, turn), range(turn, self._end))):
                _tell_sampler(sampler, ids)
            vars(self.sampler).pop("_taken", None)
            vars(self)["sampler"], vars(sampler)["_taken"] = sampler, "by a memory"

    def __len__(self) -> int:
        return self._end - self._first

    @property
    def nbytes(self) -> int:
        """The RAM that the memory takes once it is full."""
        per_row = _ROW.itemsize + self.sampler.bytes_per_transition
        total = self.max_size * per_row + sum(column.nbytes for column in self._extras.values())
        if self._shape is None or self._dtype is None:
            return total
        return total + self._allocated().bytes_needed(self.max_size, self._shape, self._dtype)

    def append(
        self,
        obs: Any,
        act: Any,
        reward: Any,
        next_obs: Any,
        terminal: Any,
        *,
        steps: int = 1,
        next_mask: Any = None,
    ) -> None:
        """Stores a copy of one transition.

        Args:
            obs: What the agent saw.
            act: The action that it took, counted from 0.
            reward: The discounted sum of the rewards of `steps` steps.
            next_obs: What it saw after them.
            terminal: Whether no reward follows. A time limit is not terminal.
            steps: How many environment steps the transition spans.
            next_mask: [actions], true where an action is legal at `next_obs`.
        """
        # Plain numbers are checked here, since NumPy would take several times as long.
        if type(act) is not int or not 0 <= act < 2**31 or self._branches:
            act = checks.checked_actions("act", act, 1, self._branches)
        if type(steps) is not int or not 1 <= steps < 2**31:
            steps = checks.whole_numbers("steps", steps, 1, 1)  # type: ignore[assignment]
        if type(terminal) is not bool:
            terminal = checks.as_column("terminal", terminal, 1)
        obs, next_obs = as_numbers("obs", obs), as_numbers("next_obs", next_obs)
        mask = None if next_mask is None else [next_mask]
        reward = checks.checked_reward(reward)
        self._store(self._admitted(obs[None], act, reward, next_obs[None], terminal, steps, mask))

    def extend(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminal: Any,
        *,
        steps: Any = 1,
        next_mask: Any = None,
    ) -> None:
        """`append` for N transitions, oldest first. If any is refused, none is stored.

        Args:
            obs: [N, ...].
            action: [N] or [N, 1].
            reward: [N] or [N, 1].
            next_obs: [N, ...].
            terminal: [N] or [N, 1].
            steps: Likewise, or one number for all.
            next_mask: [N, actions].
        """
        obs, next_obs = as_numbers("obs", obs), as_numbers("next_obs", next_obs)
        if not obs.ndim or obs.shape[:1] != next_obs.shape[:1]:
            raise InputError(
                f"obs and next_obs must have a row for each transition, not shapes {obs.shape} "
                f"and {next_obs.shape}"
            )
        count = len(obs)
        action = checks.checked_actions("action", action, count, self._branches)
        reward = checks.checked_rewards(reward, count)
        terminal = checks.as_column("terminal", terminal, count)
        steps = as_numbers("steps", steps)
        steps = checks.whole_numbers("steps", steps if steps.ndim else [steps] * count, count, 1)
        if count:
            self._store(self._admitted(obs, action, reward, next_obs, terminal, steps, next_mask))

    @_locked
    def sample(self, batch_size: int) -> Sample:
        """A batch of NumPy arrays, named as the arguments of `extend`, with `weight` and `ids`.

        Args:
            batch_size: How many transitions to draw, with replacement.
        """
        if type(batch_size) is not int or batch_size < 1:
            batch_size = whole_number("batch_size", batch_size)
        if self._end == self._first:
            raise InputError("the replay memory is empty")
        ids, weight = self.sampler.draw(batch_size, range(self._first, self._end), self._rng)
        ids = np.asarray(ids, np.int64)
        if self._pinned:  # a sampler may know those by the ids that they first had
            ids = self._first + (ids - self._first) % self.max_size
        return self._gather(ids, np.asarray(weight, np.float32))

    def sample_batch(self, batch_size: int) -> tuple[np.ndarray, ...]:
        """PARL's five arrays: obs, action, reward, next_obs, terminal.

        Args:
            batch_size: How many transitions to draw, with replacement.
        """
        return self.sample(batch_size)[:5]

    @_locked
    def update_priorities(self, ids: Any, errors: Any) -> None:
        """Reports the TD errors of a sample. Transitions that have left since are passed over.

        Args:
            ids: The sample's `ids`.
            errors: One for each.
        """
        ids, errors = np.asarray(ids).ravel(), np.abs(errors, dtype=np.float64).ravel()
        if ids.dtype.kind not in "iu" and len(ids):
            raise InputError(f"ids must be those of a sample, not {ids.dtype} values")
        ids = ids.astype(np.int64, copy=False)
        require_pairs(ids, errors)
        require_finite("errors", errors)
        stored = (ids - self._first).view(np.uint64) < self._end - self._first
        self.sampler.update(ids[stored], errors[stored])

    @_locked
    def clear(self) -> None:
        """Forgets every transition."""
        # Ids go on counting, so that one drawn before is never mistaken for a new transition.
        self._first = self._end = -(-self._end // self.max_size) * self.max_size
        self._slots_used = self._pinned = 0
        self.sampler.reset(self.max_size)

    def state_dict(self) -> dict[str, Any]:
        """Views of the arrays, not copies: write them out before the memory changes."""
        used = self._slots_used
        return {
            "version": _VERSION,
            "kind": self._kind(),
            "first": self._first,
            "end": self._end,
            "rng": self._rng.bit_generator.state,
            "rows": {name: self._rows[name][:used] for name in _ROW.names or ()},
            "extras": self._extras.read(slice(used)),
            "storage": self._allocated().state_dict(used) if self._dtype is not None else None,
            "sampler": self.sampler.state_dict(),
        } | ({"pinned": self._pinned} if self._pinned else {})

    @_locked
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Goes back to a saved state, or raises and keeps the transitions that it has.

        Args:
            state: What `state_dict` gave.
        """
        state = state if "version" in state else version1.upgrade_memory(state)
        require_version("the memory's state", state["version"], _VERSION)
        kind, used = state["kind"], len(state["rows"]["action"])
        if self._dtype is None and kind["obs_dtype"] is not None:
            self._allocate(self._shape or tuple(kind["obs_shape"]), np.dtype(kind["obs_dtype"]))
        storage = self._storage
        if isinstance(storage, ImageParts) and kind["storage"] == "Storage":  # as version 1 had it
            storage, kind = Storage(), {**kind, "storage": None}
            storage.allocate(self.max_size, self._shape or (), np.dtype(np.float32))
        for name, own in self._kind().items():
            if kind[name] not in (own, None):
                raise InputError(f"the memory's {name} is {kind[name]} in the file, but {own} here")
        first, end = (whole_number(f"the memory's {k}", state[k], 0) for k in ("first", "end"))
        if not 0 <= end - first <= used or end >= 2**62:
            raise InputError("the memory's counters do not match its rows")
        columns = {name: self._rows[name][:used] for name in _ROW.names or ()}
        for name, own in columns.items():
            require_like(f"the memory's {name}", state["rows"][name], own.shape, own.dtype)
        pinned = whole_number("the memory's pinned rows", state.get("pinned", 0), 0, used)
        extras = Columns(self.max_size)
        extras.write(0, used, {name: state["extras"].get(name) for name in (*EXTRAS, *_MORE)})
        for name in self._extras.keys() - {"next_mask"}:
            if name in extras:
                own = self._extras[name]
                require_like(f"the memory's {name}", extras[name], own.shape, own.dtype)
            else:
                extras.write(0, 0, {name: self._extras[name][:0]})
        if used or state["storage"] is not None:
            (storage or self._allocated()).check_state_dict(state["storage"], used)
        rng = np.random.default_rng()
        rng.bit_generator.state = state["rng"]
        self.sampler.load_state_dict(state["sampler"])

        if state["storage"] is not None:
            self._storage = storage
            self._allocated().load_state_dict(state["storage"])
        for name, own in columns.items():
            own[...] = state["rows"][name]
        self._first, self._end, self._slots_used = first, end, used
        self._extras, self._rng, self._pinned = extras, rng, pinned
        self._branches = extras["branch_actions"].shape[1] if "branch_actions" in extras else 0

    @_locked
    def _admitted(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminal: Any,
        steps: Any,
        mask: Any,
    ) -> Transitions:
        """Checks what depends on the memory's form, which the first transition may decide."""
        shape, dtype = self._shape or obs.shape[1:], self._dtype
        if dtype is None:
            compact = obs.ndim > 2 and obs.dtype in (np.uint8, bool)
            dtype = obs.dtype if compact else np.dtype(np.float32)
        obs = checks.checked_obs("obs", obs, shape, dtype)
        next_obs = checks.checked_obs("next_obs", next_obs, shape, dtype)
        if mask is not None:
            mask = checks.checked_masks(mask, len(obs), self._extras.get("next_mask"))
        if self._dtype is None:
            self._allocate(shape, dtype)
        return Transitions(obs, action, reward, next_obs, terminal, steps, mask)

    @_locked
    def _store(self, rows: Transitions) -> None:
        capacity, storage = self.max_size, self._allocated()
        if self._pinned and self._end % capacity == 0:
            self._pass_pinned()
        slot = self._end % capacity
        stop = slot + len(rows.obs)
        if stop > capacity:  # in pieces, at the ring's end
            ring = capacity - self._pinned
            for start in range(self._pinned - slot, len(rows.obs), ring):
                self._store(rows.select(slice(max(start, 0), start + ring)))
            return
        storage.put(slot, rows.obs, rows.next_obs)
        kept = self._rows[slot:stop]
        kept["action"], kept["reward"] = 0 if self._branches else rows.action, rows.reward
        kept["steps"], kept["terminal"] = rows.steps, rows.terminal
        if self._extras or rows.next_mask is not None or rows.opponent_next is not None:
            given = {name: getattr(rows, name, None) for name in (*EXTRAS, *_MORE)}
            given["branch_actions"] = rows.action if self._branches else None
            self._extras.write(slot, stop, given)
        ids = range(self._end, self._end + stop - slot)
        _tell_sampler(self.sampler, ids)
        first, used = max(self._first, ids.stop - capacity), max(self._slots_used, stop)
        vars(self).update(_first=first, _end=ids.stop, _slots_used=used)  # __setattr__ is slow
        while not storage.holds(self._first % capacity):
            self.sampler.remove(self._first)
            self._first += 1
        if self._first > first and len(self) < capacity // 3:
            raise InputError(
                "the replay memory can hold under a third of max_size, because its stacks share "
                "few frames; stack the frames after any wrapper that changes them, or check "
                "SharedFrames' history, data_format and window"
            )

    def _pass_pinned(self) -> None:
        """The pinned rows take the next ids, as if they had been stored again."""
        if self._pinned == self.max_size:
            raise InputError("the memory is full of logged data, and has no room for new steps")
        self._end += self._pinned
        self._first = self._end - self.max_size

    def _allocate(
        self, shape: tuple[int, ...], dtype: np.dtype, default: Storage | None = None
    ) -> None:
        storage = self._storage or default or Storage()
        needed = storage.bytes_needed(self.max_size, shape, dtype)
        require_fits(self.max_size, self.nbytes + needed, known_in_full=True)
        storage.allocate(self.max_size, shape, dtype)
        self._storage, self._shape, self._dtype = storage, shape, dtype

    def _allocated(self) -> Storage:
        assert self._storage is not None
        return self._storage

    def _kind(self) -> dict[str, Any]:
        return {
            "max_size": self.max_size,
            "obs_shape": None if self._dtype is None else list(self._shape or ()),
            "obs_dtype": None if self._dtype is None else self._dtype.name,
            "storage": None if self._dtype is None else type(self._storage).__name__,
            "sampler": type(self.sampler).__name__,
        }

    def _gather(self, ids: np.ndarray, weight: np.ndarray) -> Sample:
        size = ids.size
        slots, action = np.empty(size, np.int64), np.empty(size, np.int64)
        steps = np.empty(size, np.int64)
        reward, terminal = np.empty(size, np.float32), np.empty(size, bool)
        if (
            ids.shape != (size,)
            or weight.shape != (size,)
            or not storage_kernels.gather_rows(
                self._rows, ids, self._first, self._end, slots, action, reward, terminal, steps
            )
        ):
            raise InputError(
                f"{type(self.sampler).__name__}.draw must return ids from {self._first} to "
                f"{self._end - 1}, and one weight for each"
            )
        pairs = self._allocated().get(slots)
        mask = self._extras["next_mask"][slots] if "next_mask" in self._extras else None
        if self._branches:
            action = self._extras["branch_actions"][slots].astype(np.int64)
        return Sample(pairs[0], action, reward, pairs[1], terminal, steps, weight, ids, mask)


def _require_free(part: Sampler | Storage | None) -> None:
    if getattr(part, "_taken", None):
        raise InputError(f"this {type(part).__name__} serves another memory; make a new one")


def _tell_sampler(sampler: Sampler, ids: range) -> None:
    if is_own(sampler.add):
        sampler.add_range(ids)
    else:
        for id in ids:
            sampler.add(id)


# For the rest of the package. They are functions so as to take no names from users' subclasses.


def fit_to_agent(
    memory: ReplayMemory, shape: tuple[int, ...], dtype: np.dtype, storage: Storage, seed: Any
) -> None:
    """An agent supplies what the memory's maker left open, so that a misfit shows at once."""
    if memory._shape not in (None, shape):
        raise InputError(
            f"the memory holds observations of shape {memory._shape}, but the agent's are {shape}"
        )
    if memory._dtype is None:
        memory._allocate(shape, dtype, storage)
    elif memory._dtype != dtype and len(shape) > 1:
        raise InputError(f"the memory holds {memory._dtype}, but the agent's images are {dtype}")
    if memory._seed is None:
        memory._rng = np.random.default_rng(seed)


def hold_branches(memory: ReplayMemory, count: int) -> None:
    if memory._branches != count:
        if memory:
            raise InputError("the memory already holds actions of another form")
        memory._branches = count
        memory._extras.pop("branch_actions", None)
        extra_column(memory, "branch_actions", np.zeros(count, np.int32) if count else None)


def extra_column(memory: ReplayMemory, name: str, row: np.ndarray | None = None) -> Any:
    """An optional column, by slot, or None. Given a `row`, it is made for such if need be."""
    if row is not None and name not in memory._extras:
        needed = memory.nbytes + memory.max_size * row.nbytes
        require_fits(memory.max_size, needed, known_in_full=True)
        memory._extras.write(0, 0, {name: row[None][:0]})
    return memory._extras.get(name)


def pin(memory: ReplayMemory, count: int) -> None:
    """The `count` transitions that it holds are never replaced."""
    if type(memory._storage) is not Storage or memory._end != count:
        raise InputError("logged data needs a new memory, with the plain Storage")
    memory._pinned = memory._end


def is_pinned(memory: ReplayMemory) -> bool:
    return bool(memory._pinned)


def next_ids(memory: ReplayMemory, count: int) -> np.ndarray:
    """Those that the next transitions will get."""
    ahead, pinned = np.arange(count), memory._pinned
    if pinned:
        place = (memory._end - 1) % memory.max_size + 1 - pinned
        ahead += pinned * ((place + ahead) // max(memory.max_size - pinned, 1))
    return memory._end + ahead


def require_own_storing(memory: ReplayMemory, what: str) -> None:
    if not (is_own(memory.append) and is_own(memory.extend)):
        raise InputError(
            f"{type(memory).__name__} overrides append or extend, which do not take {what}"
        )


def store(memory: ReplayMemory, rows: Transitions) -> None:
    """Takes a source's transitions, which are checked already. An override still sees each one."""
    obs, mask = rows.obs, rows.next_mask
    if rows.action.ndim == 2 and not memory._branches:  # the agent has been given a new memory
        hold_branches(memory, rows.action.shape[1])
    ids = None if rows.priority is None else next_ids(memory, len(obs))
    if not is_own(memory.append):
        for i, (action, reward, terminal, steps) in enumerate(
            zip(*(c.tolist() for c in (rows.action, rows.reward, rows.terminal, rows.steps)))
        ):
            given = obs[i].copy(), action, reward, rows.next_obs[i].copy(), terminal
            memory.append(*given, steps=steps, next_mask=None if mask is None else mask[i].copy())
    elif is_own(memory.extend):
        if (memory._dtype, memory._shape) != (obs.dtype, obs.shape[1:]):
            fitted = memory._admitted(*rows[:7])
            rows = rows._replace(obs=fitted.obs, next_obs=fitted.next_obs)
        elif mask is not None:
            checks.checked_masks(mask, len(obs), memory._extras.get("next_mask"))
        memory._store(rows)
    else:
        memory.extend(*rows[:5], steps=rows.steps, next_mask=mask)
    if ids is not None:
        memory.update_priorities(ids, rows.priority)


@_locked
def sample_slots(memory: ReplayMemory, slots: np.ndarray) -> Sample:
    first = memory._first
    return sample_ids(memory, first + (slots.astype(np.int64) - first) % memory.max_size)


@_locked
def sample_ids(memory: ReplayMemory, ids: np.ndarray) -> Sample:
    return memory._gather(ids, np.ones(len(ids), np.float32))


def stored_ids(memory: ReplayMemory) -> range:
    return range(memory._first, memory._end)


def rewards_of(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """Every stored reward, and how many steps each one sums."""
    rows = memory._rows[: memory._slots_used]
    return rows["reward"], rows["steps"]
