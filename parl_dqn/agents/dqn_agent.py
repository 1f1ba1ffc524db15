"""The agent: it acts in an environment, fills the replay memory and decides when to learn."""

import copy
import secrets
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import paddle

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.files import PathLike
from parl_dqn.agents.checkpoint import agent_state, load_agent_state
from parl_dqn.agents.evaluation import AgentPlayer, opponent_for, play_in
from parl_dqn.agents.events import Every, ShowProgress
from parl_dqn.agents.exploration import EpsilonGreedy, Exploration
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.history import History
from parl_dqn.agents.horizon_choice import ChosenSteps
from parl_dqn.agents.learner import batch_size_for
from parl_dqn.agents.learners import learner_for
from parl_dqn.agents.loop import Loop
from parl_dqn.agents.overrides import overrides_of
from parl_dqn.agents.policy import ExploringPolicy, Policy
from parl_dqn.agents.rebuilding import changes_for, rebuilt
from parl_dqn.agents.saved_settings import settings_after_loading
from parl_dqn.agents.weights import load_weights, weights_of
from parl_dqn.core import Agent
from parl_dqn.datasets.reading import Dataset, read_dataset
from parl_dqn.env.task import NoEnv, Task
from parl_dqn.evaluation.episodes import VALIDATION, episodes_of
from parl_dqn.evaluation.players import Match
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.memory import ReplayMemory, Sampler
from parl_dqn.settings.layout import layers_in, layout_in
from parl_dqn.settings.schema import DEFAULTS, checked, names_with, validate
from parl_dqn.sources.offline import OfflineSource
from parl_dqn.sources.source import Source
from parl_dqn.sources.vector import source_for
from parl_dqn.state.archive import read_archive, require_same_kind, write_archive
from parl_dqn.state.weights_file import read_weights, write_weights

_SETTINGS = {*names_with("owner", "agent"), "action_bins"} - {"dataset"}
_EXPLORATION, _EPISODES, _REPLAY = range(3)  # the random streams of one seed


class _Fixed:
    """An attribute that the agent's parts are built around. Reading it is as quick as any."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, agent: Any, value: Any) -> None:
        if "training_loop" in vars(agent) and value != vars(agent)[self._name]:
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
            of two players is learnt by self-play, and a `ParallelEnv` as a team. With `offline`, it
            may be None.
        memory: By default a `ReplayMemory` of `memory_size` steps, with `sampler`.
        memory_size: Steps in that memory, beside those of a dataset.
        sampler: Its sampler: by default `Uniform()`, or for `PERDQN`, `Proportional()`.
        exploration: By default `EpsilonGreedy()`, or none for a model with noisy layers.
        hold_steps: The longest that `EpsilonGreedy` holds a random action.
        n_step: How many real rewards a target sums before it trusts the network.
        batch_size: Transitions in an update: by default 64, or 32 for a `BoardCNN`. For a recurrent
            model, sequences.
        warmup_steps: Random steps before learning starts.
        learn_every: Steps between rounds of learning.
        updates_per_learn: Updates in a round.
        seed: Fixes all but the model's first weights, which `paddle.seed` does.
        seed_episodes: Seed each episode, and not only the first.
        clip_rewards: Learn from the sign of each reward.
        terminal_on_life_loss: Learn as if a fall of `info["lives"]` ended the episode.
        reward_scale: A factor on the rewards that are learnt from, or "auto".
        normalize_obs: "auto": an `MLP` that has learnt nothing yet scales its inputs.
        center_images: A built-in CNN that has learnt nothing yet sees images less their mean in the
            warm-up.
        show_rewards: Whether an untrained `Recurrent` is told what each action earned.
        sequence_length: For a recurrent model, the steps of a sequence that are learnt from.
        burn_in: Steps before those, which only bring its state up to date.
        dataset: Logged steps, which stay in the memory: a Minari folder or id, or a .npz file.
        offline: Learn from the dataset alone. A step is then an update.
        pretrain_updates: Updates on the dataset, which take the place of the warm-up.
        hindsight: Replay steps as if their goal had been what was later achieved.
        action_bins: For actions in a Box, into how many values each number is cut.
    """

    saved_attributes = (
        *("steps", "training", "seed", "batch_size", "warmup_steps", "learn_every"),
        *("updates_per_learn", "clip_rewards", "terminal_on_life_loss", "hold_steps"),
    )
    built_attributes = (
        *("env", "exploration", "history", "memory", "settings", "training_loop", "n_step"),
    )
    alg: Any = _Fixed()
    n_step: Any = ChosenSteps()  # a number that is set takes its place, and is saved

    def __init__(
        self,
        algorithm: Any,
        env: Any,
        *,
        memory: ReplayMemory | None = None,
        memory_size: int = DEFAULTS.memory_size,
        sampler: Sampler | None = None,
        exploration: Exploration | None = None,
        hold_steps: int = DEFAULTS.hold_steps,
        n_step: int | None = DEFAULTS.n_step,
        batch_size: int | None = DEFAULTS.batch_size,
        warmup_steps: int = DEFAULTS.warmup_steps,
        learn_every: int = DEFAULTS.learn_every,
        updates_per_learn: int = DEFAULTS.updates_per_learn,
        seed: int | None = None,
        seed_episodes: bool = DEFAULTS.seed_episodes,
        clip_rewards: bool = DEFAULTS.clip_rewards,
        terminal_on_life_loss: bool = DEFAULTS.terminal_on_life_loss,
        reward_scale: float | str = DEFAULTS.reward_scale,
        normalize_obs: bool | str = DEFAULTS.normalize_obs,
        center_images: bool = DEFAULTS.center_images,
        show_rewards: bool = DEFAULTS.show_rewards,
        sequence_length: int = DEFAULTS.sequence_length,
        burn_in: int = DEFAULTS.burn_in,
        dataset: Any = None,
        offline: bool = DEFAULTS.offline,
        pretrain_updates: int = DEFAULTS.pretrain_updates,
        hindsight: bool = DEFAULTS.hindsight,
        action_bins: int | None = DEFAULTS.action_bins,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in _SETTINGS}
        given["seed"] = secrets.randbits(32) if seed is None else seed
        options = validate(given)
        super().__init__(algorithm)
        logged = None if dataset is None else read_dataset(dataset)
        if offline and logged is None:
            raise InputError("offline needs a dataset to learn from")
        if not isinstance(memory, ReplayMemory | None):
            raise InputError(f"memory must be one such as ReplayMemory(100_000), not {memory!r}")
        if memory is not None and (sampler is not None or memory_size != DEFAULTS.memory_size):
            raise InputError("memory_size and sampler are for a memory that the agent builds")
        task = _task_of(env, logged if offline else None, options.action_bins)
        greedy = Policy(algorithm, task)
        source = _source_for(task, greedy.state_size, options)
        kind = learner_for(algorithm, bool(source.state_size), options.hindsight)

        self.env, self.seed, self.steps, self.history = task.env, options.seed, 0, History()
        self.settings: Any = None  # what `make_agent` built it from
        self.hold_steps = options.hold_steps
        self.batch_size = batch_size_for(options.batch_size, algorithm.model)
        self.warmup_steps = 0 if logged else options.warmup_steps
        self.learn_every = 1 if offline else options.learn_every
        self.updates_per_learn = 1 if offline else options.updates_per_learn
        self.clip_rewards = options.clip_rewards
        self.terminal_on_life_loss = options.terminal_on_life_loss
        self.exploration = _exploration(exploration, greedy.adapter.noisy, logged is not None)

        policy = ExploringPolicy(greedy, self, [self.seed, _EXPLORATION], source.envs)
        if options.n_step or not policy.horizons:
            self.n_step = options.n_step or 1
        learner = kind(self, policy, source, options, [self.seed, _REPLAY])
        size = (0 if offline else options.memory_size) + (logged.steps if logged else 0)
        self.memory = learner.memory_for(memory, size, sampler, source.envs)
        learner.keeps_every_step |= logged is not None
        learner.take_parts(overrides_of(self))
        if logged is not None:
            task.look_for_masks()
            learner.keep_for_good(logged)
            learner.first_updates = 0 if offline else options.pretrain_updates
        self.training_loop = Loop(self, source, policy, learner, options.seed_episodes)
        if task.statistics.of_rewards:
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
        loop = self.training_loop
        loop.find_overrides(self)
        action = loop.act(loop.policy, obs, mask)
        if mask is not None:  # from now on, a step without one would be learnt wrong
            loop.task.has_masks = True
        return action

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The legal action of highest value. A recurrent model's state moves on with each call.

        Args:
            obs: As the environment gives it.
            mask: True for each legal action.
        """
        return self.training_loop.act(self.training_loop.policy.greedy, obs, mask)

    def q_values(self, obs: Any, mask: Any = None) -> Any:
        """The value of each action, [A], or a team's by agent. A model's state stays as it is.

        Args:
            obs: As the environment gives it.
            mask: True for each legal action. The others get -inf.
        """
        return self.training_loop.q_values(obs, mask)

    def reset_state(self) -> None:
        """Call it at an episode's start, for a recurrent model. `observe` does at each end."""
        if self.training_loop.state is not None:
            self.training_loop.state[:] = 0

    def show_reward(self, act: Any, reward: float) -> None:
        """Tells a recurrent model what an action has earned. `observe` does that itself.

        Args:
            act: The action that the environment was given.
            reward: From `env.step`.
        """
        self.training_loop.show_reward(act, reward)

    def learn(self) -> float:
        """Makes one update from the replay memory, or PQN's of a rollout, and returns the loss."""
        self.training_loop.find_overrides(self)
        return self.training_loop.learner.update(self)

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
        info: Any = None,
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
            info: From `env.step`, for the exploration rule's `on_episode`.
        """
        ends = bool(terminated), bool(terminated or truncated)
        self.training_loop.observe(self, obs, act, reward, next_obs, *ends, next_mask, info=info)
        self.training_loop.show_reward(act, reward)
        if ends[1]:
            DQNAgent.reset_state(self)

    def fit(
        self,
        steps: int,
        *,
        eval_env: Any = None,
        callbacks: Iterable[Callable[["DQNAgent"], Any]] = (),
        progress: bool = True,
        eval_every: int = DEFAULTS.eval_every,
        eval_episodes: int = DEFAULTS.eval_episodes,
        eval_epsilon: float = DEFAULTS.eval_epsilon,
    ) -> History:
        """Trains, and returns `history`. `fit(a); fit(b)` equals `fit(a + b)`.

        Ctrl-C finishes the step under way, so the agent can go on afterwards.

        Args:
            steps: Exactly how many more steps to take.
            eval_env: One to evaluate on, given as to `evaluate`. Without it, none is played.
            callbacks: Each gets the agent after every step, and ends the call by returning True.
            progress: Whether to show how far it is.
            eval_every: Steps between evaluations; 0 for none.
            eval_episodes: Episodes in each. They are the same ones every time.
            eval_epsilon: The probability of a random action in them.
        """
        steps = whole_number("steps", steps, 0)
        every, episodes, epsilon = checked(
            eval_every=eval_every, eval_episodes=eval_episodes, eval_epsilon=eval_epsilon
        )
        callbacks, loop = checked_callbacks(callbacks), self.training_loop
        loop.follow_env()
        self.memory.set_window(self.n_step, loop.learner.adapter.gamma())
        with ExitStack() as stack:
            if eval_env is not None and every:
                env = stack.enter_context(loop.task.playing(eval_env))

                def evaluate() -> None:
                    result = self.evaluate(env, episodes, seed=VALIDATION, epsilon=epsilon)
                    self.history.eval_steps.append(self.steps)
                    self.history.eval_returns.append(result.mean)

                callbacks.insert(0, Every(every, self, evaluate))
            if progress:
                callbacks.append(bar := ShowProgress(self, steps))
                stack.callback(bar, self, final=True)
            loop.run(steps, callbacks)
        return self.history

    def evaluate(
        self,
        env: Any,
        episodes: int = 10,
        *,
        seed: int | None = None,
        cases: Iterable[Any] | None = None,
        epsilon: float = 0.0,
        max_steps: int | None = None,
        opponent: Any = None,
        opening: int = 0,
    ) -> Evaluation:
        """Plays whole episodes, on a random stream that training never notices.

        Args:
            env: An environment, an id, a class or a function. The agent's own name stands for its
                own task, with its arguments and wrappers; any other gets none.
            episodes: How many. In a game, it takes each side in turn.
            seed: Picks the episodes. Without one, they are the test episodes, the same for all.
            cases: The `options` of one `reset` each. Each is played once, in place of `episodes`.
            epsilon: The probability of a random action.
            max_steps: Where an episode is cut: by default the environment's limit. Without one,
                at 10,000 steps, or at twice the longest training episode if that is more.
            opponent: In a game: another agent, a function of (obs, mask), or else random play.
            opening: In a game, how many first moves are random.
        """
        loop = self.training_loop
        match = Match(AgentPlayer(loop), epsilon, opponent_for(loop, opponent), opening)
        return play_in(loop, env, match, episodes_of(seed, episodes, cases), max_steps)

    def save(self, save_path: PathLike, model: Any = None) -> None:
        """Writes the weights, with the reward scale and the statistics of NormalizeObservation."""
        if model is None:
            write_weights(save_path, weights_of(self.training_loop))
        else:
            super().save(save_path, model)

    def restore(self, save_path: PathLike, model: Any = None) -> None:
        """Reads weights, into the target network too, so that training can go on from them."""
        if model is not None:
            super().restore(save_path, model)
            return
        weights = read_weights(save_path)
        try:
            changes = {} if self.steps else changes_for(self, layers_in(weights), weights)
            with rebuilt(self, changes):
                load_weights(self.training_loop, weights)
        except InputError as error:
            raise InputError(f"{save_path}: {error}") from None
        if hasattr(self.alg, "sync_target"):
            self.alg.sync_target()

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes everything that training depends on.

        Args:
            path: The file. An earlier one of this kind is replaced, once the new one is whole.
        """
        require_same_kind(path, "checkpoint", {"agent"})
        write_archive(path, "checkpoint", {"agent": agent_state(self.training_loop)})

    def load_checkpoint(self, path: PathLike) -> None:
        """Goes back to a checkpoint. One that is damaged or does not fit changes nothing.

        Args:
            path: A file from `save_checkpoint`, or a run's checkpoint.npz.
        """
        self.training_loop.follow_env()
        state = read_archive(path, "checkpoint").get("agent", {})
        with rebuilt(self, changes_for(self, *layout_in(state, self.settings))):
            loop, settings = self.training_loop, settings_after_loading(self.settings, state, path)
            loop.find_overrides(self)
            load_agent_state(loop, state, path)
        self.settings = settings
        while loop.source.needs_replay:
            with globals_untouched():
                loop.source.catch_up()

    def __reduce_ex__(self, protocol: Any) -> Any:
        if paddle.Tensor.__reduce_ex__ is object.__reduce_ex__:
            raise InputError("this Paddle cannot pickle weights; use agent.save_checkpoint(path)")
        return super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> "DQNAgent":
        """Unlike a pickle, it works on any Paddle."""
        clone = memo[id(self)] = object.__new__(type(self))
        vars(clone).update(copy.deepcopy(vars(self), memo))
        return clone

    def __enter__(self) -> "DQNAgent":
        """An agent with actors keeps them for the block, where each `fit` would start its own."""
        self.training_loop.source.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.training_loop.source.__exit__(*error)


def _task_of(env: Any, offline_data: Dataset | None, bins: int | None) -> Task:
    if env is None and offline_data is not None:
        env = NoEnv(*offline_data.spaces())
    return env if isinstance(env, Task) else Task(env, bins=bins)


def _source_for(task: Task, state_size: int, options: Any) -> Source:
    if options.offline:
        return OfflineSource(task, state_size)
    if task.remote_source is not None:
        return task.remote_source(task, state_size)
    return source_for(task, state_size, [options.seed, _EPISODES], options.seed_episodes)


def _exploration(given: Any, noisy: bool, has_learnt: bool) -> Any:
    if given is None:
        start = DEFAULTS.epsilon_end if has_learnt else DEFAULTS.epsilon_start
        return EpsilonGreedy(0, 0) if noisy else EpsilonGreedy(start)
    if isinstance(given, type) or not hasattr(given, "choose"):
        raise InputError(f"exploration must be a rule such as EpsilonGreedy(), not {given}")
    return given


def checked_callbacks(callbacks: Any) -> list[Callable[[DQNAgent], Any]]:
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    for callback in callbacks:
        if not callable(callback):
            raise InputError(f"a callback must be a function of the agent, not {callback!r}")
    return callbacks
