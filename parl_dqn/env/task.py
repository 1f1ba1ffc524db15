"""The one owner of a user's environment: how it is made, checked and coded."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from parl_dqn._common.errors import InputError
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn.env.first_look import first_info
from parl_dqn.env.games import is_game
from parl_dqn.env.inner_wrappers import add_inner_wrappers
from parl_dqn.env.layers import layers_of, single_env_in
from parl_dqn.env.make import id_of, is_atari_vector, is_env_object, spaces_of
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.mixed_actions import actions_of, has_same_actions
from parl_dqn.env.named import env_from, make_named
from parl_dqn.env.recipe import Recipe
from parl_dqn.env.space_facts import facts_of, moved_actions, moved_parts
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.env.streams import global_streams_kept
from parl_dqn.env.team_spaces import ByAgent, model_space, one_of_team
from parl_dqn.env.teams import teams_in


class NoEnv(gymnasium.Env):
    """Only shows a dataset's spaces."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, **options: Any) -> Any:
        raise InputError(
            "this agent has learnt from a dataset alone, so name an environment to play in: "
            "--env ID, or env=... in Python"
        )


class Task:
    """Training, evaluation, recording, playing, actors and export all ask it.

    `has_masks` turns true when the environment is seen to mask actions, and stays so.
    """

    remote_source: Callable[..., Any] | None = None  # makes the source, if actors take the steps
    encoder: ObservationEncoder  # it depends on the model too, so a policy sets it
    feedback: Any = None  # likewise: from actions and rewards to what a model's state gains

    def __init__(self, env: Any, recipe: Recipe | None = None, bins: int | None = None) -> None:
        self.recipe, self.has_masks, self._shows_state = recipe, False, False
        self._take(env)
        self.observation_space: Any
        self.observation_space, action_space = spaces_of(self.env)
        self.actions = actions_of(action_space, recipe.action_bins if recipe else bins)
        self.is_game = is_game(self.env)
        self.agents = len(action_space) if isinstance(action_space, ByAgent) else 0  # of a team
        # A model is for one agent.
        self.model_space = model_space(self.observation_space)
        self.model_actions = actions_of(one_of_team(action_space)) if self.agents else self.actions

    @classmethod
    def made_by(cls, recipe: Recipe, envs: int = 1) -> "Task":
        infos: list[Any] = []
        if envs == 1 or is_env_object(recipe.env):
            task = cls(recipe.make(infos.append), recipe)
        else:
            task = cls(recipe.make_several(envs, infos.append), recipe)
        task.has_masks |= any(info.get(ACTION_MASK) is not None for info in infos)
        return task

    def _take(self, given: Any) -> None:
        env = add_inner_wrappers(env_from(given))
        bare = [
            x.unwrapped
            for layer in layers_of(env)
            for x in vars(layer).get("envs", ())
            if isinstance(layer, VectorEnv)
        ]
        if len(set(map(id, bare))) < len(bare):
            raise InputError(
                "the vector environment holds one environment several times; num_envs and "
                "SyncVectorEnv need a function that makes a new one at each call"
            )
        made_with = getattr(env.spec, "kwargs", {}) if is_atari_vector(env) else None
        if made_with is not None and (
            made_with.get("reward_clipping", True) or made_with.get("episodic_life")
        ):
            raise InputError(
                "this Atari vector environment would not report the game's own scores; make it "
                "with gymnasium.make_vec(id, N, reward_clipping=False), without episodic_life, and "
                "use the settings clip_rewards and terminal_on_life_loss"
            )
        if isinstance(env, VectorEnv) and type(env) is not SyncVectorEnv and teams_in(env):
            raise InputError("for several teams at once, give num_envs a function that makes one")
        for team in teams_in(env):
            team.shows_state |= self._shows_state
        self.env, self.masks, self.statistics = env, MaskFinder(env), EnvStatistics(env)
        self.has_masks |= self.masks.beyond_info

    def show_state(self) -> int | None:
        """From now on, a team's steps come with its `state()`. Returns its size, if it has one."""
        teams = teams_in(self.env)
        with global_streams_kept():
            size = teams[0].state_size()
        for team in teams:
            team.shows_state = self._shows_state = size is not None
        return size

    def by_agent(self, values: Any, obs: Any) -> Any:
        """In a team, those of the agents that `obs` has."""
        return {agent: values[agent] for agent in obs} if self.agents else values

    def look_for_masks(self) -> None:
        """For an agent that learns before it has taken a step. A recipe has looked already."""
        if self.recipe is None:
            self.has_masks |= first_info(self.env).get(ACTION_MASK) is not None

    def replace_env(self, given: Any) -> None:
        """The new one's wrappers go on from the old one's statistics."""
        env, learnt = env_from(given), self.statistics.observations()
        self.require_same_spaces(env, "new environment")
        self._take(env)
        if learnt is not None and self.statistics.observations() is None:
            self.statistics.set_observations(learnt)

    def make(self, **options: Any) -> Any:
        """Another single environment of this task, which the caller must close."""
        if self.recipe is None or is_env_object(self.recipe.env):
            raise InputError("an environment that was passed as an object cannot be made again")
        with global_streams_kept():
            return self.recipe.make(**options)

    @contextmanager
    def playing(self, given: Any) -> Iterator[Any]:
        """An environment to evaluate on. One that is made from a name is closed after the block."""
        if is_env_object(given) or not (isinstance(given, str) or callable(given)):
            yield self.checked_for_playing(env_from(given))
            return
        with closing(self._named(given)) as env:
            yield self.checked_for_playing(env)

    def _named(self, name: Any) -> Any:
        """The task's own name stands for the task, with its arguments."""
        if self.recipe is not None and name == self.recipe.env:
            return self.make()
        spec, arguments = getattr(single_env_in(self.env), "spec", None), {}
        if spec is not None and name == id_of(single_env_in(self.env)):
            arguments = {"max_episode_steps": spec.max_episode_steps, **spec.kwargs}
            arguments.pop("render_mode", None)
        with global_streams_kept():
            first_info(env := make_named(name, arguments))  # as a recipe does
        return env

    def checked_for_playing(self, env: Any) -> Any:
        if isinstance(env, VectorEnv):
            raise InputError("evaluation needs a single environment, not a vector environment")
        self.require_same_spaces(env, "evaluation environment")
        if self.statistics.of_observations and not EnvStatistics(env).of_observations:
            raise InputError(
                "the training environment has NormalizeObservation, and this one does not; wrap "
                "it too, and it is given the statistics of training"
            )
        return add_inner_wrappers(env)

    def require_same_spaces(self, env: Any, what: str) -> None:
        (space, action_space), own = spaces_of(env), self.observation_space
        same = space.shape == own.shape and is_game(env) == self.is_game
        if not self.encoder.is_box:
            shape, own_shape = (ObservationEncoder(x, "own").shape for x in (space, own))
            same = same and shape == own_shape
            same = same and not moved_parts(facts_of(own), facts_of(space))
        if len(self.encoder.shape) == 3:  # only uint8 images are scaled
            same = same and (space.dtype == "uint8") == (own.dtype == "uint8")
        if not (same and has_same_actions(action_space, self.actions)):
            raise InputError(f"the {what}'s spaces differ from the training one's")

    def require_unchanged(self, env: Any) -> None:
        """After its first reset."""
        try:
            self.require_same_spaces(env, "environment")
        except InputError:
            raise InputError(
                "the environment changed its spaces at its first reset, after the agent had read "
                "them; reset it once before you build the model and the agent"
            ) from None

    def facts(self) -> dict[str, Any]:
        """What is stored beside weights. Empty where their own shapes say it all."""
        plain = self.encoder.is_box and self.actions.space.shape is not None
        if plain and not (self.has_masks or self.actions.bins or isinstance(self.env, NoEnv)):
            return {}
        facts = {"masks": self.has_masks, "observations": facts_of(self.observation_space)}
        return facts | {"actions": facts_of(self.actions.space, exact=True)}

    def require_facts(self, facts: dict[str, Any], any_sizes: bool = False) -> None:
        if facts and (
            cause := moved_parts(facts["observations"], facts_of(self.observation_space), any_sizes)
        ):
            raise InputError(f"this environment's observations have {cause} as in training")
        own = facts_of(self.actions.space, exact=True)
        if facts and (cause := moved_actions(facts["actions"], own)):
            raise InputError(f"this environment's actions have {cause} as in training")
