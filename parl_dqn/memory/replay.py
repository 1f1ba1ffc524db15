"""The replay memory: a ring of steps, a storage for their observations, and a sampler."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.arrays import as_numbers, require_finite
from parl_dqn._common.errors import InputError, number_in, whole_number
from parl_dqn._common.locks import Lock
from parl_dqn._common.ownership import is_builtin
from parl_dqn.memory import checks
from parl_dqn.memory.budget import require_fits
from parl_dqn.memory.hindsight import Goals, hindsight_window
from parl_dqn.memory.image_parts import ImageParts
from parl_dqn.memory.queue import StepQueue
from parl_dqn.memory.record import COLUMNS, Rows, select
from parl_dqn.memory.ring import USUAL, Ring
from parl_dqn.memory.sampler import Sampler, Uniform, require_pairs
from parl_dqn.memory.storage import Storage
from parl_dqn.memory.windows import n_step_window
from parl_dqn.migrations.memories import upgrade_memory
from parl_dqn.state.archive import require_version

_VERSION = 3  # of `state_dict`
_LONGEST_WINDOW = 2**16
_DRAWS_BETWEEN_CHECKS, _STEPS_CHECKED, _LEAST_CHECKED = 1000, 64, 4  # of hindsight's rewards
_USUAL_BYTES = sum(np.dtype(COLUMNS[name].dtype).itemsize for name in USUAL)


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


class ReplayMemory:
    """Holds the latest steps in preallocated arrays.

    An agent's steps are linked, and are summed into n-step transitions when they are drawn. One
    thread may append while another samples.

    Args:
        max_size: How many steps it holds.
        obs_dim: A size or a shape; without it, the first observation decides.
        act_dim: 0, PARL's word for discrete actions. For several at once, an agent sets their
            number.
        sampler: Picks what is replayed; by default `Uniform()`.
        seed: Fixes the draws; without it, the agent's seed does.
        storage: Keeps the observations; without it, the agent picks one that suits them.
        obs_dtype: By default, uint8 and bool images stay so, and all else becomes float32.
    """

    built_attributes = (
        *("max_size", "sampler", "step_ring", "ring_lock", "goals"),
        *("_given_storage", "_seed", "_rng", "_window", "_appending"),
    )
    goals: Goals | None = None  # with hindsight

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
        # Kernels follow links and indices unchecked, so they must never meet a half-made change.
        self.ring_lock, self._given_storage = Lock(), storage
        self._seed = None if seed is None else whole_number("seed", seed, 0)
        self._rng = np.random.default_rng(self._seed)
        self._window = 1, 1.0  # n_step and gamma, of the latest draw or store of an agent
        self._appending: tuple[Rows, np.ndarray] | None = None  # while an override has that step

        shape = None
        if obs_dim is not None:
            sizes = obs_dim if isinstance(obs_dim, Sequence) else [obs_dim]
            shape = tuple(whole_number("obs_dim", size) for size in sizes)
        known = shape is not None and (obs_dtype is not None or len(shape) < 2)
        dtype = np.dtype((obs_dtype or np.float32) if known else np.uint8)
        least = (storage or Storage()).bytes_needed(self.max_size, shape, dtype) if shape else 0
        least += self.max_size * (_USUAL_BYTES + self.sampler.bytes_per_transition)
        require_fits(self.max_size, least, known_in_full=known)
        self.step_ring = Ring(whole_number("max_size", self.max_size, most=2**31 - 1))
        self.step_ring.shape = shape
        if shape is not None and known:
            self._allocate(shape, dtype)
        self.sampler.reset(self.max_size)
        for part in (sampler, storage):
            if part is not None:
                vars(part)["_taken"] = "by a memory"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "max_size" and "step_ring" in vars(self) and value != self.max_size:
            raise InputError("max_size cannot be changed; make a new ReplayMemory of that size")
        if name == "sampler" and value is not vars(self).get(name, self):
            self._change_sampler(value)
        else:
            super().__setattr__(name, value)

    def _change_sampler(self, sampler: Sampler) -> None:
        """To a new sampler, the steps that are stored are all new."""
        if not isinstance(sampler, Sampler):
            raise InputError(f"sampler must be a Sampler such as Proportional(), not {sampler!r}")
        _require_free(sampler)
        if "step_ring" not in vars(self):  # the constructor sets it up
            vars(self)["sampler"] = sampler
            return
        with self.ring_lock:
            sampler.reset(self.max_size)
            first, end = self.step_ring.first, self.step_ring.end
            turn = min(end, first - first % self.max_size + self.max_size)
            for ids in filter(None, (range(first, turn), range(turn, end))):
                _tell_sampler(sampler, ids, not is_builtin(sampler.add))
            vars(self.sampler).pop("_taken", None)
            vars(self)["sampler"], vars(sampler)["_taken"] = sampler, "by a memory"

    def __len__(self) -> int:
        return self.step_ring.end - self.step_ring.first

    @property
    def nbytes(self) -> int:
        """The RAM that the memory takes once it is full."""
        ring, size = self.step_ring, self.max_size
        total = size * self.sampler.bytes_per_transition + sum(
            c.nbytes for c in ring.columns.values()
        )
        if ring.shape is None or ring.dtype is None:
            return total
        return total + ring.storage.bytes_needed(size, ring.shape, ring.dtype)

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
        branches = self.step_ring.columns["action"].shape[1:]
        if type(act) is not int or not 0 <= act < 2**31 or branches:
            act = checks.checked_actions("act", act, 1, *branches)
        if type(steps) is not int or not 1 <= steps < 2**31:
            steps = checks.whole_numbers("steps", steps, 1, 1)  # type: ignore[assignment]
        if type(terminal) is not bool:
            terminal = checks.as_column("terminal", terminal, 1)
        rows = {"action": act, "terminal": terminal, "steps": steps}
        rows["obs"], rows["reward"] = as_numbers("obs", obs)[None], checks.checked_reward(reward)
        rows["next_obs"] = as_numbers("next_obs", next_obs)[None]
        self._add(rows, None if next_mask is None else [next_mask])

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
        count, steps = len(obs), as_numbers("steps", steps)
        branches = self.step_ring.columns["action"].shape[1:]
        rows = {
            **{"obs": obs, "next_obs": next_obs},
            "action": checks.checked_actions("action", action, count, *branches),
            "reward": checks.checked_rewards(reward, count),
            "terminal": checks.as_column("terminal", terminal, count),
            "steps": checks.whole_numbers(
                "steps", steps if steps.ndim else [steps] * count, count, 1
            ),
        }
        if count:
            self._add(rows, next_mask)

    def sample(self, batch_size: int) -> Sample:
        """A batch of NumPy arrays, named as the arguments of `extend`, with `weight` and `ids`.

        Args:
            batch_size: How many transitions to draw, with replacement.
        """
        if "agent_rewards" in self.step_ring.columns:
            raise InputError(
                "a team's steps have a reward for each agent, which a sample has no place for; "
                "learn from them by DQNAgent.learn"
            )
        with self.ring_lock:
            ids, weight = self.draw_ids(batch_size)
            return as_sample(self.replayed(ids) | {"weight": weight}, ids)

    def sample_batch(self, batch_size: int) -> tuple[np.ndarray, ...]:
        """PARL's five arrays: obs, action, reward, next_obs, terminal. No rewards are summed.

        Args:
            batch_size: How many transitions to draw, with replacement.
        """
        with self.ring_lock:
            window, self._window = self._window, (1, 1.0)
            try:
                return self.sample(batch_size)[:5]
            finally:
                self._window = window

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
        with self.ring_lock:
            ring = self.step_ring
            stored = (ids - ring.first).view(np.uint64) < ring.end - ring.first
            self.sampler.update(ids[stored], errors[stored])

    def clear(self) -> None:
        """Forgets every transition."""
        with self.ring_lock:
            self.step_ring.clear()
            self.sampler.reset(self.max_size)

    def state_dict(self) -> dict[str, Any]:
        """Views of the arrays, not copies: write them out before the memory changes."""
        return {
            **{"version": _VERSION, "kind": self._kind(), **self.step_ring.state_dict()},
            **{"rng": self._rng.bit_generator.state, "window": list(self._window)},
            "sampler": self.sampler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Goes back to a saved state, or raises and keeps the transitions that it has.

        Args:
            state: What `state_dict` gave.
        """
        state, ring = upgrade_memory(state), self.step_ring
        require_version("the memory's state", state["version"], _VERSION)
        kind = state["kind"]
        with self.ring_lock:
            if ring.dtype is None and kind["obs_dtype"] is not None:
                self._allocate(ring.shape or tuple(kind["obs_shape"]), np.dtype(kind["obs_dtype"]))
            storage = None if ring.dtype is None else ring.storage
            if isinstance(storage, ImageParts) and kind["storage"] == "Storage":  # kept as saved
                storage, kind = Storage(), {**kind, "storage": None}
                storage.allocate(self.max_size, ring.shape or (), np.dtype(np.float32))
            for name, own in self._kind().items():
                if kind[name] not in (own, None):
                    raise InputError(
                        f"the memory's {name} is {kind[name]} in the file, but {own} here"
                    )
            ring.check_state_dict(state, storage)
            n_step, gamma = state["window"]
            window = (
                whole_number("its n_step", n_step, most=_LONGEST_WINDOW),
                number_in("its gamma", gamma, 0),
            )
            rng = np.random.default_rng()
            rng.bit_generator.state = state["rng"]
            self.sampler.load_state_dict(state["sampler"])
            if storage is not None:
                ring.storage = storage
            ring.load_state_dict(state)
            self._rng, self._window = rng, window

    # An agent uses the rest.

    def fit_to_task(
        self, obs: np.ndarray, action_shape: tuple[int, ...], storage: Storage, seed: Any
    ) -> None:
        """Supplies what the memory's maker left open, so that a misfit shows at once."""
        ring = self.step_ring
        if ring.shape not in (None, obs.shape):
            raise InputError(
                f"the memory holds observations of shape {ring.shape}, but the agent's are "
                f"{obs.shape}"
            )
        if ring.dtype is None:
            self._allocate(obs.shape, obs.dtype, storage)
        elif ring.dtype != obs.dtype and obs.ndim > 1:
            raise InputError(
                f"the memory holds {ring.dtype}, but the agent's images are {obs.dtype}"
            )
        if ring.columns["action"].shape[1:] != action_shape:
            if self:
                raise InputError("the memory already holds actions of another form")
            self.add_column("action", action_shape)
        if self._seed is None:
            self._rng = np.random.default_rng(seed)

    def add_column(self, name: str, shape: tuple[int, ...] = ()) -> None:
        needed = self.max_size * np.zeros(shape, COLUMNS[name].dtype).nbytes
        require_fits(self.max_size, self.nbytes + needed, known_in_full=True)
        self.step_ring.columns.add(name, shape)
        self.step_ring.bound.clear()

    def set_window(self, n_step: int, gamma: float) -> None:
        """For `sample` and `windows_at`."""
        if type(n_step) is not int or not 1 <= n_step <= _LONGEST_WINDOW:
            n_step = whole_number("n_step", n_step, most=_LONGEST_WINDOW)
        vars(self)["_window"] = n_step, gamma  # __setattr__ is slow

    def store_steps(self, rows: Rows, queue: StepQueue, own_append: bool, own_add: bool) -> None:
        """Takes rows from that queue, which are checked already. The flags tell of overrides."""
        ring = self.step_ring
        with self.ring_lock:
            queue.link_in(ring.identity)
            for name in queue.optional:
                if name not in ring.columns and COLUMNS[name].stored:
                    self.add_column(name, rows[name].shape[1:])
            if not own_append:
                self._put(rows, own_add, queue, queue.taken[0])
                return
            for row in range(len(rows["obs"])):
                self._pass_to_override(select(rows, slice(row, row + 1)), queue.last_ids)

    def draw_ids(self, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        """And their weights."""
        ring = self.step_ring
        if type(batch_size) is not int or batch_size < 1:
            batch_size = whole_number("batch_size", batch_size)
        if ring.end == ring.first:
            raise InputError("the replay memory is empty")
        ids, weight = self.sampler.draw(batch_size, range(ring.first, ring.end), self._rng)
        ids, weight = np.asarray(ids, np.int64, "C"), np.asarray(weight, np.float32, "C")
        if ids.ndim != 1 or weight.shape != ids.shape:
            raise InputError(
                f"{type(self.sampler).__name__}.draw must return one weight for each id"
            )
        # A sampler may know pinned steps by the ids that they first had.
        return ring.ids_at(ids) if ring.pinned else ids, weight

    def windows_at(self, ids: np.ndarray, n_step: int = 1) -> Rows:
        with self.ring_lock:
            return n_step_window(self.step_ring, ids, n_step, self._window[1])

    def replayed(self, ids: np.ndarray) -> Rows:
        """The windows that are learnt from."""
        if self.goals is None:
            return self.windows_at(ids, self._window[0])
        if self.goals.draws % _DRAWS_BETWEEN_CHECKS == 0:
            self._require_real_rewards(self.goals)
        self.goals.draws += 1
        return hindsight_window(self.step_ring, ids, *self._window, self.goals, self._rng)

    def _require_real_rewards(self, goals: Goals) -> None:
        """At a draw, since a user's own `learn` passes no learner."""
        ring = self.step_ring
        rewards = ring.columns["reward"][: ring.used]
        best = ring.ids_at((rewards == rewards.max()).nonzero()[0])  # the rare ones, at a goal
        best = best[best < ring.end][:_STEPS_CHECKED]
        for steps in (spread_windows(self, _STEPS_CHECKED), self.windows_at(best)):
            if len(steps["reward"]) >= _LEAST_CHECKED:
                goals.require_same_rewards(steps["next_obs"], steps["reward"])

    def _pass_to_override(self, step: Rows, last_ids: np.ndarray) -> None:
        names = "obs", "action", "reward", "next_obs", "terminal"
        given = [step[name].copy() for name in names]
        mask = step["next_mask"].copy() if "next_mask" in step else None
        self._appending = step, last_ids
        try:
            if is_builtin(self.append):
                self.extend(*given, steps=np.ones(1, int), next_mask=mask)
            else:
                one = (
                    column[0] if "obs" in n else column.tolist()[0]
                    for n, column in zip(names, given)
                )
                self.append(*one, steps=1, next_mask=None if mask is None else mask[0])
        finally:
            self._appending = None

    def _add(self, rows: Rows, masks: Any) -> None:
        """Checks what depends on the memory's form, which the first transition may decide."""
        ring, obs = self.step_ring, rows["obs"]
        with self.ring_lock:
            shape, dtype = ring.shape or obs.shape[1:], ring.dtype
            if dtype is None:
                compact = obs.ndim > 2 and obs.dtype in (np.uint8, bool)
                dtype = obs.dtype if compact else np.dtype(np.float32)
            for name in ("obs", "next_obs"):
                rows[name] = checks.checked_obs(name, rows[name], shape, dtype)
            if masks is not None:
                stored = ring.columns.get("next_mask")
                rows["next_mask"] = checks.checked_masks(masks, len(obs), stored)
                if stored is None:
                    self.add_column("next_mask", rows["next_mask"].shape[1:])
            if ring.dtype is None:
                self._allocate(shape, dtype)
            own_add = not is_builtin(self.sampler.add)
            if self._appending is not None and len(obs) == 1 and np.all(rows["steps"] == 1):
                self._put_for_override(rows, own_add)
            else:
                self._put(rows, own_add)

    def _put_for_override(self, rows: Rows, own_add: bool) -> None:
        """Its first row for a step is linked, if it goes on from the one before."""
        assert self._appending is not None
        (step, last_ids), self._appending, ring = self._appending, None, self.step_ring
        last = last_ids[step["env"]]
        goes_on = step["length"][0] > 1 and last[0] in ring.ids
        goes_on = goes_on and np.array_equal(self.windows_at(last)["next_obs"], rows["obs"])
        self._put({**step, **rows}, own_add)
        last_ids[step["env"]] = ring.end - 1
        if goes_on and last[0] in ring.ids:
            ring.link(last[0], ring.end - 1)

    def _put(self, rows: Rows, own_add: bool, queue: Any = None, start: int = 0) -> None:
        """With a `queue`, they lie there from `start` on."""
        ring, count = self.step_ring, len(rows["obs"])
        if count > ring.room():  # in pieces, at the ring's end
            done = 0
            while done < count:
                room = ring.room()
                self._put(select(rows, slice(done, done + room)), own_add, queue, start + done)
                done += room
            return
        ids = ring.put(rows) if queue is None else ring.put_steps(rows, queue, start)
        _tell_sampler(self.sampler, ids, own_add)
        if not ring.storage.holds(ring.first % ring.capacity):
            self._drop_lost_steps()
        if "priority" in rows:
            self.update_priorities(np.array(ids), rows["priority"])

    def _drop_lost_steps(self) -> None:
        ring = self.step_ring
        while not ring.storage.holds(ring.first % ring.capacity):
            self.sampler.remove(ring.first)
            ring.first += 1
        if len(self) < ring.capacity // 3:
            raise InputError(
                "the replay memory can hold under a third of max_size, because its stacks share "
                "few frames; stack the frames after any wrapper that changes them, or check "
                "SharedFrames' history, data_format and window"
            )

    def _allocate(
        self, shape: tuple[int, ...], dtype: np.dtype, default: Storage | None = None
    ) -> None:
        ring, storage = self.step_ring, self._given_storage or default or Storage()
        needed = storage.bytes_needed(self.max_size, shape, dtype)
        require_fits(self.max_size, self.nbytes + needed, known_in_full=True)
        storage.allocate(self.max_size, shape, dtype)
        ring.storage, ring.shape, ring.dtype = storage, shape, dtype

    def _kind(self) -> dict[str, Any]:
        ring = self.step_ring
        return {
            "max_size": self.max_size,
            "obs_shape": None if ring.dtype is None else list(ring.shape or ()),
            "obs_dtype": None if ring.dtype is None else ring.dtype.name,
            "storage": None if ring.dtype is None else type(ring.storage).__name__,
            "sampler": type(self.sampler).__name__,
        }


def spread_windows(memory: ReplayMemory, count: int) -> Rows:
    """From all over the memory, without a random draw."""
    ids = memory.step_ring.ids
    places = np.arange(count) * 0.6180339887 % 1  # no period of an episode lines up
    return memory.windows_at(ids.start + (places * len(ids)).astype(np.int64))


def as_sample(rows: Rows, ids: np.ndarray) -> Sample:
    columns = {name: rows[name] for name in Sample._fields if name in rows}
    return Sample(**columns | {"action": rows["action"].astype(np.int64), "ids": ids})


def _require_free(part: Sampler | Storage | None) -> None:
    if getattr(part, "_taken", None):
        raise InputError(f"this {type(part).__name__} serves another memory; make a new one")


def _tell_sampler(sampler: Sampler, ids: range, one_by_one: bool) -> None:
    if one_by_one:
        for id in ids:
            sampler.add(id)
    else:
        sampler.add_range(ids)
