"""The agent: it acts in an environment, fills the replay memory and decides when to learn."""

import math
import secrets
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, number_in, whole_number
from parl_dqn._common.files import PathLike
from parl_dqn._common.stock import is_stock, stock
from parl_dqn.agents.checkpoint import agent_state, load_agent_state
from parl_dqn.agents.compatibility import encoder_for, evaluation_env, require_fit, storage_for
from parl_dqn.agents.evaluation import Evaluation, play_episodes
from parl_dqn.agents.exploration import (
    EpsilonGreedy,
    Exploration,
    legal_values,
    random_action,
    require_legal_action,
)
from parl_dqn.agents.global_random import (
    PADDLE_SAVES_ONLY_A_SEED,
    globals_untouched,
    reseed_paddle_from_itself,
)
from parl_dqn.agents.history import History, Totals
from parl_dqn.agents.loop import Evaluations, run_steps
from parl_dqn.agents.n_step import NStepWindow
from parl_dqn.algorithms.adapter import Driver
from parl_dqn.algorithms.chance import is_noisy
from parl_dqn.core import Agent
from parl_dqn.env.collector import Lane, Policy, Step, checked_mask, checked_reward
from parl_dqn.env.make import as_env, spaces_of
from parl_dqn.env.spaces import discrete_actions
from parl_dqn.env.vector_collector import collector_for
from parl_dqn.memory import Proportional, ReplayMemory
from parl_dqn.state.archive import read_archive, write_archive

_DEFAULT_MEMORY_SIZE = 100_000
_EXPLORATION, _EPISODES, _REPLAY, _EVALUATION = range(4)  # the random streams of one seed


class DQNAgent(Agent):
    """Trains an algorithm on a Gymnasium environment or vector environment.

    Steps are environment steps, summed over a vector environment. After `warmup_steps` random
    ones, it makes `updates_per_learn` updates every `learn_every` steps. `clip_rewards` (to their
    sign) and `terminal_on_life_loss` (by `info["lives"]`) change what is learnt, never a reported
    score. `seed` fixes all but the model's first weights, which `paddle.seed` does.
    """

    def __init__(
        self,
        algorithm: Any,
        env: Any,
        *,
        memory: ReplayMemory | None = None,
        exploration: Exploration | None = None,
        n_step: int = 1,
        batch_size: int = 64,
        warmup_steps: int = 1000,
        learn_every: int = 4,
        updates_per_learn: int = 1,
        seed: int | None = None,
        clip_rewards: bool = False,
        terminal_on_life_loss: bool = False,
    ) -> None:
        super().__init__(algorithm)
        self.env = as_env(env)
        self.n_step = whole_number("n_step", n_step)
        self.batch_size = whole_number("batch_size", batch_size)
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, 0)
        self.learn_every = whole_number("learn_every", learn_every)
        self.updates_per_learn = whole_number("updates_per_learn", updates_per_learn)
        self.seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
        self.clip_rewards = bool(clip_rewards)
        self.terminal_on_life_loss = bool(terminal_on_life_loss)
        if exploration is None:
            model = getattr(algorithm, "model", None)
            exploration = EpsilonGreedy(0, 0) if is_noisy(model) else EpsilonGreedy()
        self.exploration = exploration
        if isinstance(self.exploration, type) or not hasattr(self.exploration, "choose"):
            raise InputError(
                f"exploration must be a rule such as EpsilonGreedy(), not {exploration}"
            )
        if memory is None:
            sampler = Proportional() if getattr(algorithm, "prioritized", False) else None
            memory = ReplayMemory(_DEFAULT_MEMORY_SIZE, sampler=sampler)
        elif not isinstance(memory, ReplayMemory):
            raise InputError(f"memory must be one such as ReplayMemory(100_000), not {memory!r}")
        self.memory = memory
        self.steps = 0
        self.history = History()
        self.settings: Any = None  # what `make_agent` built it from

        observation_space, action_space = spaces_of(self.env)
        actions = self._action_count, self._first_action = discrete_actions(action_space)
        self._driver = Driver(algorithm, memory.sampler.prioritized, self.n_step)
        self._encode = encode = encoder_for(algorithm.model, observation_space)
        require_fit(self._driver, encode, self._action_count)
        storage = storage_for(self.env, encode, self.n_step)
        memory._adopt(encode.shape, encode.dtype, storage, [self.seed, _REPLAY])
        self._rng = np.random.default_rng([self.seed, _EXPLORATION])
        self._collector = collector_for(self.env, encode, actions, [self.seed, _EPISODES])
        lanes = len(self._collector.lanes) + 1  # the last one is `observe`'s
        self._windows = [NStepWindow(self.n_step) for _ in range(lanes)]
        self._episodes: list[list[Any]] = [[0.0, 0] for _ in range(lanes)]  # return, length
        self._totals = Totals()
        if PADDLE_SAVES_ONLY_A_SEED:
            reseed_paddle_from_itself()

    @stock
    def sample(self, obs: Any, mask: Any = None) -> int:
        """An exploring action. The environment's own observation goes in, its own action out."""
        lane = Lane(self._encode(obs), obs, checked_mask(mask, self._action_count))
        return self._explore([lane])[0] + self._first_action

    def predict(self, obs: Any, mask: Any = None) -> int:
        """The legal action of highest value."""
        q = self._driver.q_values(self._encode(obs)[None])[0]
        return (
            int(legal_values(q, checked_mask(mask, self._action_count)).argmax())
            + self._first_action
        )

    def learn(self) -> float:
        """Makes one update from the replay memory, and returns its loss."""
        sample = self.memory.sample(self.batch_size)
        loss = self._driver.learn(sample, checked=is_stock(self.memory.sample))
        if type(loss) is not float:
            loss = math.nan if loss is None else float(np.mean(np.asarray(loss)))
        if self.memory.sampler.prioritized:
            self.memory.update_priorities(sample.ids, self._driver.priorities())
        self._totals.updates += 1
        self._totals.loss += loss
        self._driver.after_update(self._totals.updates)
        return loss

    def observe(
        self,
        obs: Any,
        act: int,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        *,
        next_mask: Any = None,
    ) -> None:
        """For a loop of your own, on one environment: stores a step, and learns when it is due."""
        action, obs = self._action_index(act), self._encode(obs)
        # A loop may leave an episode without saying so; returns must not run into the next.
        expected = self._windows[-1].next_obs
        first = expected is None or not np.array_equal(obs, expected)
        ends = bool(terminated), bool(truncated), checked_mask(next_mask, self._action_count), False
        reward, next_obs = checked_reward(reward), self._encode(next_obs)
        self._record(Step(-1, first, obs, action, reward, next_obs, *ends))

    def fit(
        self,
        steps: int,
        *,
        eval_env: Any = None,
        callbacks: Iterable[Callable[["DQNAgent"], Any]] = (),
        progress: bool = True,
        eval_every: int = 5000,
        eval_episodes: int = 10,
        eval_epsilon: float = 0.0,
    ) -> History:
        """Trains for that many more steps, and returns `history`.

        Each callback gets the agent after every step, and ends the call by returning True.
        Ctrl-C finishes the step under way, so the agent can go on afterwards.
        """
        steps = whole_number("steps", steps, 0)
        every = whole_number("eval_every", eval_every)
        whole_number("eval_episodes", eval_episodes)
        number_in("eval_epsilon", eval_epsilon, 0, 1)
        evaluations = None
        if eval_env is not None:
            env = evaluation_env(eval_env, self.env, self._encode)
            evaluations = Evaluations(env, every, eval_episodes, eval_epsilon)
        policy = self._explore if is_stock(self.sample) else self._explore_by_override
        run_steps(self, policy, steps, evaluations, callbacks, progress)
        return self.history

    def evaluate(
        self,
        env: Any,
        episodes: int = 10,
        *,
        seed: int | None = None,
        epsilon: float = 0.0,
        max_steps: int | None = None,
    ) -> Evaluation:
        """Plays whole episodes, on a random stream that training never notices.

        Without a `seed`, the episodes follow from the agent's seed and step count. An episode is
        cut at `max_steps`: by default the environment's own limit, or else 10,000.
        """
        env = evaluation_env(env, self.env, self._encode)
        episodes = whole_number("episodes", episodes)
        epsilon = number_in("epsilon", epsilon, 0, 1)
        max_steps = None if max_steps is None else whole_number("max_steps", max_steps)
        rng = np.random.default_rng(
            [self.seed, _EVALUATION, self.steps + 1]
            if seed is None
            else [whole_number("seed", seed, 0), _EVALUATION]
        )
        global_seed, *seeds = rng.integers(2**31, size=episodes + 1).tolist()

        def act(obs: Any, mask: Any) -> int:
            if epsilon and rng.random() < epsilon:
                return (
                    self._random(checked_mask(mask, self._action_count), rng) + self._first_action
                )
            return self.predict(obs) if mask is None else self.predict(obs, mask)

        in_training = getattr(self.env.unwrapped, "envs", [self.env])
        if any(env.unwrapped is own.unwrapped for own in in_training):
            self._collector.disturbed = True
        with globals_untouched(global_seed):
            return play_episodes(env, act, seeds, max_steps)

    def restore(self, save_path: PathLike, model: Any = None) -> None:
        """Reads weights, into the target network too, so that training can go on from them."""
        super().restore(save_path, model)
        if model is None and hasattr(self.alg, "sync_target"):
            self.alg.sync_target()

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes everything that training depends on to one file, atomically."""
        write_archive(path, "checkpoint", {"agent": agent_state(self)})

    def load_checkpoint(self, path: PathLike) -> None:
        """Goes back to a checkpoint. One that is damaged or does not fit changes nothing."""
        load_agent_state(self, read_archive(path, "checkpoint").get("agent", {}), path)
        self._catch_up()

    def __enter__(self) -> "DQNAgent":
        """An agent with actors keeps them for the block, where each `fit` would start its own."""
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def _stepping(self) -> AbstractContextManager[Any]:
        """Around each `fit`. Not the agent itself, whose `__exit__` a subclass may have."""
        return nullcontext()

    def _take_step(self, policy: Policy) -> bool:
        """False if there was none to take yet, which happens only while waiting for actors."""
        if self._collector.disturbed:
            self._catch_up()
        self._record(self._collector.next_step(policy))
        return True

    def _catch_up(self) -> None:
        with globals_untouched():
            self._collector.catch_up()

    def _explore(self, lanes: list[Lane]) -> list[int]:
        since_warmup = self.steps - self.warmup_steps
        if since_warmup < 0:
            return [self._random(lane.mask, self._rng) for lane in lanes]
        batch = lanes[0].obs[None] if len(lanes) == 1 else np.stack([lane.obs for lane in lanes])
        driver, totals = self._driver, self._totals
        values = driver.exploring_q_values(batch) if driver.noisy else driver.q_values(batch)
        actions: list[int] = []
        for lane in lanes:
            q = values[len(actions)]
            if lane.mask is not None:
                q = legal_values(q, lane.mask)
            totals.decisions += 1
            totals.best_q += q.item(q.argmax())
            action = self.exploration.choose(q, since_warmup, self._rng)
            if not 0 <= action < len(q) or (lane.mask is not None and not lane.mask[action]):
                raise InputError(f"{type(self.exploration).__name__} chose illegal action {action}")
            actions.append(int(action))
        return actions

    def _explore_by_override(self, lanes: list[Lane]) -> list[int]:
        inputs = [(a.raw_obs,) if a.mask is None else (a.raw_obs, a.mask) for a in lanes]
        actions = [self._action_index(self.sample(*given)) for given in inputs]
        for lane, action in zip(lanes, actions):
            if lane.mask is not None and not lane.mask[action]:
                name = f"{type(self).__name__}.sample"
                raise InputError(f"{name} chose illegal action {action + self._first_action}")
        return actions

    def _action_index(self, act: Any) -> int:
        """From the environment's name for an action to one that counts from 0."""
        given = np.asarray(act)
        if given.size == 1 and given.dtype.kind in "biuf":
            index = given.item() - self._first_action
            if index in range(self._action_count):
                return int(index)
        raise InputError(f"{act!r} is not an action of {spaces_of(self.env)[1]}")

    def _random(self, mask: np.ndarray | None, rng: np.random.Generator) -> int:
        require_legal_action(mask)
        return random_action(self._action_count, mask, rng)

    def _record(self, step: Step) -> None:
        lane, first, obs, action, reward, next_obs, terminated, truncated, mask, life_lost = step
        window, episode = self._windows[lane], self._episodes[lane]
        if first:  # anything left is of an episode that was broken off
            window.flush(self.memory)
            episode[:] = 0.0, 0
        learnt = float((reward > 0) - (reward < 0)) if self.clip_rewards else reward
        terminal = terminated or (life_lost and self.terminal_on_life_loss)
        gamma = self.alg.gamma if self.n_step > 1 else 1.0
        window.push(self.memory, gamma, obs, action, learnt, next_obs, mask, terminal)
        self.steps += 1
        episode[0] += reward
        episode[1] += 1
        if terminated or truncated:
            window.flush(self.memory)
            self._end_episode(*episode)
            episode[:] = 0.0, 0
        self._learn_if_due()

    def _end_episode(self, score: float, length: int) -> None:
        self.history.steps.append(self.steps)
        self.history.returns.append(score)
        self.history.lengths.append(length)

    def _learn_if_due(self) -> None:
        if self.steps % self.learn_every == 0 and self.steps >= self.warmup_steps and self.memory:
            for _ in range(self.updates_per_learn):
                self.learn()
        if PADDLE_SAVES_ONLY_A_SEED:  # a checkpoint may follow any step
            reseed_paddle_from_itself()
