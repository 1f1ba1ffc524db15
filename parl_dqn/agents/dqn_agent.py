"""The agent: it acts in an environment, fills the replay memory and decides when to learn."""

import secrets
import sys
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError, number_in, positive_number, whole_number
from parl_dqn._common.files import PathLike
from parl_dqn.agents.checkpoint import agent_state, load_agent_state, stepping_as_saved
from parl_dqn.agents.combinations import require_combination
from parl_dqn.agents.compatibility import evaluation_env, require_same_spaces, storage_for
from parl_dqn.agents.evaluation import Evaluation, lent, play_episodes
from parl_dqn.agents.exploration import EpsilonGreedy, Exploration
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.history import History
from parl_dqn.agents.learner import ReplayLearner
from parl_dqn.agents.loop import Loop
from parl_dqn.agents.players import Players
from parl_dqn.agents.policy import ExploringPolicy, Policy
from parl_dqn.agents.rollouts import RolloutLearner, rollout_size
from parl_dqn.agents.saved_settings import settings_after_loading
from parl_dqn.agents.sequences import SequenceLearner
from parl_dqn.agents.weights import load_weights, missing_wrapper, weights_of
from parl_dqn.algorithms.noise import is_noisy
from parl_dqn.algorithms.pqn import PQN
from parl_dqn.core import Agent
from parl_dqn.core.weights_file import read_weights, write_weights
from parl_dqn.datasets.reading import read_dataset
from parl_dqn.datasets.steps import logged_steps
from parl_dqn.env.make import spaces_of
from parl_dqn.env.named import env_from
from parl_dqn.memory import Proportional, ReplayMemory, Storage
from parl_dqn.memory.replay import fit_to_agent, hold_branches
from parl_dqn.sources.offline import NoEnv, OfflineSource
from parl_dqn.sources.source import Source
from parl_dqn.sources.vector import source_for
from parl_dqn.state.archive import read_archive, require_same_kind, write_archive

_DEFAULT_MEMORY_SIZE = 100_000
_MOST_EPISODES = 2**20
_EXPLORATION, _EPISODES, _REPLAY, _EVALUATION = range(4)  # the random streams of one seed


class _Fixed:
    """An attribute that the agent's parts are built around. Reading it is as quick as any."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, agent: Any, value: Any) -> None:
        if "_dqn_loop" in vars(agent) and value != vars(agent)[self._name]:
            raise InputError(
                f"agent.{self._name} cannot change once the agent is built; build a new one, and "
                "give it the weights with save and restore"
            )
        vars(agent)[self._name] = value


class DQNAgent(Agent):
    """Trains an algorithm on an environment.

    Steps are environment steps, summed over a vector environment. PQN has a cadence of its own, and
    its `memory` holds only the latest rollout. Reported scores are always raw.

    Args:
        algorithm: A `DQN`, or any object with `model`, `learn` and `predict`.
        env: An environment or vector environment, an id, a class or a function. A PettingZoo game
            of two players is learnt by self-play. With `offline`, it may be None.
        memory: By default 100,000 transitions, drawn uniformly unless the algorithm is `PERDQN`.
        exploration: By default `EpsilonGreedy()`, or none for a model with noisy layers.
        n_step: How many real rewards a target sums before it trusts the network.
        batch_size: Transitions in an update; for a recurrent model, sequences.
        warmup_steps: Random steps before learning starts.
        learn_every: Steps between rounds of learning.
        updates_per_learn: Updates in a round.
        seed: Fixes all but the model's first weights, which `paddle.seed` does.
        clip_rewards: Learn from the sign of each reward.
        terminal_on_life_loss: Learn as if a fall of `info["lives"]` ended the episode.
        reward_scale: A factor on the rewards that are learnt from, or "auto".
        center_images: A built-in CNN that has learnt nothing yet sees images less their mean in the
            warm-up.
        sequence_length: For a recurrent model, the steps of a sequence that are learnt from.
        burn_in: Steps before those, which only bring its state up to date.
        dataset: Logged steps, which stay in the memory: a Minari folder or id, or a .npz file.
        offline: Learn from the dataset alone. A step is then an update.
        pretrain_updates: Updates on the dataset, which take the place of the warm-up.
    """

    saved_attributes = (
        *("steps", "training", "seed", "n_step", "batch_size", "warmup_steps", "learn_every"),
        *("updates_per_learn", "clip_rewards", "terminal_on_life_loss"),
    )
    alg: Any = _Fixed()
    n_step: Any = _Fixed()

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
        reward_scale: float | str = 1.0,
        center_images: bool = False,
        sequence_length: int = 32,
        burn_in: int = 8,
        dataset: Any = None,
        offline: bool = False,
        pretrain_updates: int = 5000,
    ) -> None:
        super().__init__(algorithm)
        logged = None if dataset is None else read_dataset(dataset)
        if offline and logged is None:
            raise InputError("offline needs a dataset to learn from")
        if logged is not None:
            env, warmup_steps = NoEnv(*logged.spaces()) if offline and env is None else env, 0
        if offline:
            learn_every = updates_per_learn = 1
        source = env if isinstance(env, Source) else None
        self.env = env_from(env) if source is None else source.env
        self.n_step = whole_number("n_step", n_step, most=2**16)
        self.batch_size = whole_number("batch_size", batch_size, most=2**20)
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, 0)
        self.learn_every = whole_number("learn_every", learn_every)
        self.updates_per_learn = whole_number("updates_per_learn", updates_per_learn, most=2**20)
        self.seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
        self.clip_rewards = bool(clip_rewards)
        self.terminal_on_life_loss = bool(terminal_on_life_loss)
        if exploration is None:
            exploration = EpsilonGreedy() if logged is None else EpsilonGreedy(0.05, 0.05)
            if is_noisy(getattr(algorithm, "model", None)):
                exploration = EpsilonGreedy(0, 0)
        self.exploration = exploration
        if isinstance(self.exploration, type) or not hasattr(self.exploration, "choose"):
            raise InputError(
                f"exploration must be a rule such as EpsilonGreedy(), not {exploration}"
            )
        if not isinstance(memory, ReplayMemory | None):
            raise InputError(f"memory must be one such as ReplayMemory(100_000), not {memory!r}")
        if on_rollouts := isinstance(algorithm, PQN):
            if memory is not None or self.n_step > 1:
                raise InputError("PQN learns from rollouts, so it takes no memory or n_step")
            memory = ReplayMemory(rollout_size(algorithm, getattr(self.env, "num_envs", 1)))
        elif memory is None:
            sampler = Proportional() if getattr(algorithm, "prioritized", False) else None
            size = (0 if offline else _DEFAULT_MEMORY_SIZE) + (logged.steps if logged else 0)
            memory = ReplayMemory(size, sampler=sampler)
        self.memory = memory
        self.steps = 0
        self.history = History()
        self.settings: Any = None  # what `make_agent` built it from

        greedy = Policy(algorithm, *spaces_of(self.env))
        encoder = greedy.encoder
        if offline:
            source = OfflineSource(self.env, encoder)
        source = source or source_for(self.env, encoder, [self.seed, _EPISODES])
        require_combination(source, greedy.adapter, memory, logged is not None)
        policy = ExploringPolicy(greedy, self, [self.seed, _EXPLORATION])
        scale = None if reward_scale == "auto" else positive_number("reward_scale", reward_scale)
        kind: Any = RolloutLearner if on_rollouts else ReplayLearner
        if greedy.adapter.state_size:
            kind = partial(SequenceLearner, sequence_length=sequence_length, burn_in=burn_in)
        learner = kind(self, policy, source.envs + 1, scale, bool(center_images))
        storage = storage_for(self.env, encoder, self.n_step, source.envs)
        if on_rollouts or logged:  # shared frames may have to drop a step, and these need them all
            storage = Storage(encoder.one_hot_parts())
        fit_to_agent(memory, encoder.shape, encoder.dtype, storage, [self.seed, _REPLAY])
        hold_branches(memory, len(source.actions.branches or ()))
        if logged is not None:
            learner.keep_for_good(logged_steps(logged, source))
            first_updates = whole_number("pretrain_updates", pretrain_updates, 0)
            learner.first_updates = 0 if offline else first_updates
        self._dqn_loop = Loop(self, source, policy, learner)  # a name that no subclass has taken
        if source.masks.hidden:
            warnings.warn(source.masks.hidden, stacklevel=2)
        if source.statistics.of_rewards:
            warnings.warn(
                "the returns of training are in the units of NormalizeReward, and only those of "
                "evaluation are raw; reward_scale does its job without that wrapper",
                stacklevel=2,
            )

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """An exploring action, as the environment takes it.

        Args:
            obs: As the environment gives it.
            mask: True for each legal action.
        """
        return self._dqn_loop.act(self._dqn_loop.policy, obs, mask)

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The legal action of highest value. A recurrent model's state moves on with each call.

        Args:
            obs: As the environment gives it.
            mask: True for each legal action.
        """
        return self._dqn_loop.act(self._dqn_loop.policy.greedy, obs, mask)

    def reset_state(self) -> None:
        """Call it at an episode's start, for a recurrent model. `observe` does at each end."""
        if self._dqn_loop.state is not None:
            self._dqn_loop.state[:] = 0

    def learn(self) -> float:
        """Makes one update from the replay memory, or PQN's of a rollout, and returns the loss."""
        return self._dqn_loop.learner.update()

    def observe(
        self,
        obs: Any,
        act: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        *,
        next_mask: Any = None,
    ) -> None:
        """For a loop of your own, on one environment: stores a step, and learns when it is due.

        Args:
            obs: The observation before the step.
            act: The action that the environment was given.
            reward: From `env.step`.
            next_obs: From `env.step`.
            terminated: Whether the task has ended.
            truncated: Whether the episode was only cut off, as by a time limit.
            next_mask: True for each action that is legal at `next_obs`.
        """
        ends = bool(terminated), bool(terminated or truncated)
        self._dqn_loop.observe(obs, act, reward, next_obs, *ends, next_mask)
        if ends[1]:
            DQNAgent.reset_state(self)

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
        """Trains, and returns `history`. `fit(a); fit(b)` equals `fit(a + b)`.

        Ctrl-C finishes the step under way, so the agent can go on afterwards.

        Args:
            steps: Exactly how many more steps to take.
            eval_env: One to evaluate on, given as to `evaluate`. Without it, none is played.
            callbacks: Each gets the agent after every step, and ends the call by returning True.
            progress: Whether to show how far it is.
            eval_every: Steps between evaluations.
            eval_episodes: Episodes in each.
            eval_epsilon: The probability of a random action in them.
        """
        steps = whole_number("steps", steps, 0)
        every = whole_number("eval_every", eval_every)
        whole_number("eval_episodes", eval_episodes, most=_MOST_EPISODES)
        number_in("eval_epsilon", eval_epsilon, 0, 1)
        callbacks = checked_callbacks(callbacks)
        self._dqn_loop.follow_env()
        env = None if eval_env is None else evaluation_env(eval_env, self._dqn_loop.source)

        def evaluate() -> None:
            result = self.evaluate(env, eval_episodes, epsilon=eval_epsilon)
            self.history.eval_steps.append(self.steps)
            self.history.eval_returns.append(result.mean)

        self._dqn_loop.run(steps, callbacks, None if env is None else (every, evaluate), progress)
        return self.history

    def evaluate(
        self,
        env: Any,
        episodes: int = 10,
        *,
        seed: int | None = None,
        epsilon: float = 0.0,
        max_steps: int | None = None,
        opponent: Any = None,
        opening: int = 0,
    ) -> Evaluation:
        """Plays whole episodes, on a random stream that training never notices.

        Args:
            env: An environment, an id, a class or a function. It gets no env_args or wrappers.
            episodes: How many. In a game, it takes each side in turn.
            seed: Without one, the episodes follow from the agent's seed and step count.
            epsilon: The probability of a random action.
            max_steps: Where an episode is cut: by default the environment's limit, or else 10,000.
            opponent: In a game: another agent, a function of (obs, mask), or else random play.
            opening: In a game, how many first moves are random.
        """
        loop = self._dqn_loop
        env = evaluation_env(env, loop.source)
        episodes = whole_number("episodes", episodes, most=_MOST_EPISODES)
        max_steps = None if max_steps is None else whole_number("max_steps", max_steps)
        rng = np.random.default_rng(
            [self.seed, _EVALUATION, self.steps + 1]
            if seed is None
            else [whole_number("seed", seed, 0), _EVALUATION]
        )
        global_seed, *seeds = rng.integers(2**31, size=episodes + 1).tolist()
        if isinstance(opponent, DQNAgent):
            require_same_spaces(opponent.env, loop.source, "opponent's environment")
        players = Players(loop, env, rng, epsilon, opponent, opening)
        with lent(loop.source, env), globals_untouched(global_seed), loop.state_kept():
            return play_episodes(
                env, players.act, seeds, max_steps, players.begin, players.opponent
            )

    def save(self, save_path: PathLike, model: Any = None) -> None:
        """Writes the weights, with the reward scale and the statistics of NormalizeObservation."""
        if model is None:
            write_weights(save_path, weights_of(self._dqn_loop))
        else:
            super().save(save_path, model)

    def restore(self, save_path: PathLike, model: Any = None) -> None:
        """Reads weights, into the target network too, so that training can go on from them."""
        if model is not None:
            super().restore(save_path, model)
            return
        weights = read_weights(save_path)
        try:
            load_weights(self._dqn_loop, weights)
        except InputError as error:
            raise InputError(f"{save_path}: {error}") from None
        if cause := missing_wrapper(self._dqn_loop, weights):
            warnings.warn(cause, stacklevel=2)
        if hasattr(self.alg, "sync_target"):
            self.alg.sync_target()

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes everything that training depends on.

        Args:
            path: The file. An earlier one of this kind is replaced, once the new one is whole.
        """
        require_same_kind(path, "checkpoint", {"agent"})
        write_archive(path, "checkpoint", {"agent": agent_state(self._dqn_loop)})

    def load_checkpoint(self, path: PathLike) -> None:
        """Goes back to a checkpoint. One that is damaged or does not fit changes nothing.

        Args:
            path: A file from `save_checkpoint`, or a run's checkpoint.npz.
        """
        loop = self._dqn_loop
        loop.follow_env()
        state = read_archive(path, "checkpoint").get("agent", {})
        settings = settings_after_loading(self.settings, state, path)
        with stepping_as_saved(loop, state):
            load_agent_state(loop, state, path)
        self.settings = settings
        while loop.source.displaced:
            loop.catch_up()
        loop.source.stand_by()

    def __reduce_ex__(self, protocol: Any) -> Any:
        if paddle.Tensor.__reduce_ex__ is object.__reduce_ex__ and not _copying():
            raise InputError("this Paddle cannot pickle weights; use agent.save_checkpoint(path)")
        return super().__reduce_ex__(protocol)

    def __enter__(self) -> "DQNAgent":
        """An agent with actors keeps them for the block, where each `fit` would start its own."""
        self._dqn_loop.source.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._dqn_loop.source.__exit__(*error)


def loop_of(agent: DQNAgent) -> Loop:
    """The parts behind an agent, for the rest of the package."""
    return agent._dqn_loop


def checked_callbacks(callbacks: Any) -> list[Callable[[DQNAgent], Any]]:
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    for callback in callbacks:
        if not callable(callback):
            raise InputError(f"a callback must be a function of the agent, not {callback!r}")
    return callbacks


def _copying() -> bool:
    """The module `copy` asks for the same recipe as pickle, and needs no weight to be pickled."""
    return sys._getframe(2).f_globals.get("__name__") == "copy"
