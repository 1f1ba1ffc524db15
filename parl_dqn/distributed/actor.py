"""The Ray actor around an `Explorer`."""

import warnings
from dataclasses import replace
from typing import Any

import gymnasium
import ray
from gymnasium.envs.registration import load_env_creator

from parl_dqn._common.errors import InputError
from parl_dqn._common.failures import failure_of
from parl_dqn.distributed.cluster import require_same_version
from parl_dqn.env.make import is_atari
from parl_dqn.settings.schema import Settings


def recipe_for(settings: Settings) -> bytes:
    """With the environment's registration, which may have been made in a script or a notebook."""
    env_id = settings.env if isinstance(settings.env, str) else "the environment"
    spec = None if is_atari(env_id) else gymnasium.registry.get(env_id)
    if spec is not None and str(spec.entry_point).startswith("__main__:"):
        creator: Any = load_env_creator(str(spec.entry_point))
        spec = replace(spec, entry_point=creator)
    try:
        return ray.cloudpickle.dumps((settings, spec))
    except Exception as error:
        raise InputError(
            f"{env_id} or a class of yours cannot be sent to actors: {error}"
        ) from None


class Actor:
    """It builds its explorer in the first call, so that any error comes back as a `Failure`."""

    def __init__(self, version: str, recipe: bytes, index: int, seed: int) -> None:
        warnings.filterwarnings("ignore", "No ccache found")
        self._version, self._recipe, self._index, self._seed = version, recipe, index, seed
        self._explorer: Any = None

    def collect(self, learner_steps: int, publication: Any) -> Any:
        """A shipment. `publication` is None unless there are new weights."""
        try:
            if self._explorer is None:
                self._build()
            if publication is not None:
                self._explorer.adopt(publication)
            return self._explorer.collect(learner_steps, ray.get_runtime_context().is_canceled)
        except Exception as error:
            return failure_of(error)

    def close(self) -> None:
        """A simulator may hold processes or licences of its own."""
        if self._explorer is not None:
            self._explorer.agent.env.close()

    def _build(self) -> None:
        from parl_dqn.distributed.acting import Explorer

        require_same_version(self._version)
        settings, spec = ray.cloudpickle.loads(self._recipe)
        if spec is not None:
            gymnasium.registry[spec.id] = spec
        self._explorer = Explorer(settings, self._index, self._seed)
