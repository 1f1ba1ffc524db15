"""Known causes of not learning. Each is told once, in a line that names the setting to change."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.means import muted
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.input_scaling import statistics_of
from parl_dqn.agents.learner import ReplayLearner
from parl_dqn.agents.loop import Loop
from parl_dqn.agents.reward_scaling import rewards_of, suitable_scale
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.memory.replay import spread_windows
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.noisy import NoisyLinear
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.runs.metrics import Metrics
from parl_dqn.settings.presets import usual_values
from parl_dqn.settings.schema import Settings

_OBSERVATIONS = 32
_LARGE, _SMALL = 50.0, 0.05  # of the network's inputs
_STEPS_FOR_A_REWARD = 5000, 50_000  # the least and the most, if epsilon is still falling
_UPDATES_FOR_A_VERDICT = 100
_EPISODES_FOR_A_KEY = 20
_WEIGHTED = paddle.nn.Linear, paddle.nn.Conv2D, NoisyLinear


class Diagnosis:
    """It looks, and changes nothing that training depends on."""

    def __init__(self, loop: Loop, settings: Settings, metrics: Metrics) -> None:
        self._metrics = metrics
        self._loop, self._agent, self._settings = loop, loop.agent, settings
        self._done: set[str] = set()

    def after_row(self, row: dict[str, Any]) -> None:
        if self._agent.memory and self._agent.steps >= self._agent.warmup_steps:
            self._tell(self._scale_of_inputs, once=True)
            self._tell(self._no_reward)
            if row["eval_return"] is not None:  # these read the whole memory
                self._tell(self._impossible_q, row["mean_q"])
                self._tell(self._odd_q)
                self._tell(self._scale_of_rewards)
            if row["episodes"] >= _EPISODES_FOR_A_KEY or self._agent.steps == self._settings.steps:
                self._tell(self._missing_info, once=True)

    def after_evaluation(self, result: Evaluation) -> None:
        self._tell(self._costly_evaluation, result)

    def _tell(self, check: Callable[..., str | None], *args: Any, once: bool = False) -> None:
        if check.__name__ not in self._done:
            line = check(*args)
            if line or once:
                self._done.add(check.__name__)
            if line:
                warnings.warn(line, stacklevel=1)

    def _scale_of_inputs(self) -> str | None:
        model, obs = self._agent.alg.model, self._observations()
        if statistics_of(model) is not None or self._loop.task.statistics.of_observations:
            return None
        size, inputs = np.abs(obs.astype(float)).mean(0).max(), _inputs_of_layers(model, obs)
        # A user's model may scale them, so it is its layers' inputs that count.
        if size > _LARGE and any(np.abs(x).mean(0).max() > _LARGE for x in inputs):
            return (
                f"some observations are about {size:.3g} in size, and a network learns best near "
                "1; set normalize_obs"
            )
        if inputs and 0 < (largest := np.abs(inputs[0]).max()) < _SMALL:
            return (
                f"the network's inputs reach only {largest:.2g}, and it learns best near 1; set "
                "normalize_obs"
            )
        return None

    def _no_reward(self) -> str | None:
        agent, settings = self._agent, self._settings
        patience = np.clip(settings.epsilon_decay_steps, *_STEPS_FOR_A_REWARD)
        if any(agent.history.returns) or rewards_of(agent.memory)[0].any():
            self._done.add(self._no_reward.__name__)
        elif agent.steps >= min(patience, settings.steps):
            return (
                f"no reward has been seen in {agent.steps:,} steps, so there is nothing to learn "
                "from; explore for longer with epsilon_decay_steps, or reward some progress"
            )
        return None

    def _impossible_q(self, mean_q: float | None) -> str | None:
        gamma = max([self._agent.alg.gamma, *self._settings.horizons])
        returns, steps = rewards_of(self._agent.memory)
        if (
            mean_q is None
            or gamma >= 1
            or not isinstance(self._loop.learner, ReplayLearner)  # a rollout has few of the rewards
            or self._loop.policy.totals.updates < _UPDATES_FOR_A_VERDICT
        ):
            return None
        shares = 1 - gamma ** np.arange(steps.max() + 1)  # of all time, that a return covers
        most = (self._loop.learner.scales.reward_scale or 1) * np.max(
            np.abs(returns) / shares[steps]
        )
        if abs(mean_q) <= 2 * most + 5:  # a variant may add a bonus, and first weights are noisy
            return None
        return (
            f"Q-values are about {mean_q:.3g}, but these rewards allow no return beyond "
            f"{most:.3g}, so training is diverging; lower lr, or raise sync_every"
        )

    def _odd_q(self) -> str | None:
        obs = self._observations()
        early = self._loop.policy.totals.updates < _UPDATES_FOR_A_VERDICT
        early = early or self._loop.state is not None  # it may go by its state alone
        if early or (obs == obs[0]).all() or not rewards_of(self._agent.memory)[0].any():
            return None
        q = self._q_values(obs)
        if _sum_to_one(q) and np.ptp(q, axis=0).any() and self._has_softmax(obs):
            return "the Q-values always sum to 1, but they may be any numbers; remove the softmax"
        if np.ptp(q, axis=0).max() > 1e-6 * np.abs(q).max():
            return None
        return (
            "the network gives the same Q-values for every observation, as it does when its ReLUs "
            "have stopped firing; lower lr"
        )

    def _has_softmax(self, obs: np.ndarray) -> bool:
        """Learnt values may sum to 1 too, but not for observations that were never seen."""
        try:
            return _sum_to_one(self._q_values(np.where(obs, 0, 3).astype(obs.dtype)))
        except Exception:  # a user's model may take only what the environment gives
            return False

    def _q_values(self, obs: np.ndarray) -> np.ndarray:
        with globals_untouched(), muted():  # one at a time, for which the backend has a plan
            return np.concatenate([self._loop.policy.greedy.q_values(one[None]) for one in obs])

    def _scale_of_rewards(self) -> str | None:
        scale = self._loop.learner.scales.reward_scale
        returns, steps = rewards_of(self._agent.memory)
        if scale is None or not returns.any():
            return None
        largest = scale * np.abs(returns).max()
        factor = suitable_scale(returns * scale, steps)
        if 0.01 <= factor <= 300 and (scale <= 1 or largest < 300):
            return None
        return (
            f"at a reward_scale of {scale:g}, rewards reach {largest:.3g}, and a network learns "
            f"best near 1; set reward_scale to about {scale / largest:.1g}"
        )

    def _missing_info(self) -> str | None:
        if missing := ", ".join(self._metrics.empty_info_keys(self._settings.log_info)):
            return f"log_info has no effect for {missing}: no episode's info had that key"
        return None

    def _costly_evaluation(self, result: Evaluation) -> str | None:
        settings, steps = self._settings, sum(result.lengths)
        # A step of evaluation learns nothing, so it takes a third of the time or less.
        endless = any(result.capped) and not settings.eval_max_steps
        allowed = 1 if endless else 3
        # By value, since a resumed run no longer knows which settings were chosen.
        usual = usual_values(settings)
        as_usual = all(getattr(settings, n) == usual[n] for n in ("eval_every", "eval_episodes"))
        if as_usual or settings.stop_return:
            allowed = 10 if settings.preset != "default" else allowed  # a preset weighs that itself
        if steps <= max(allowed * settings.eval_every, 2000):
            return None
        return (
            f"an evaluation took {steps:,} steps, after {settings.eval_every:,} of training; cut "
            "its episodes short with eval_max_steps, or raise eval_every"
            + "; if the environment lacks a time limit, give env_args a max_episode_steps"
            * endless
        )

    def _observations(self) -> np.ndarray:
        return spread_windows(self._agent.memory, _OBSERVATIONS)["obs"]


def _sum_to_one(q: np.ndarray) -> bool:
    return bool(q.min() >= 0 and np.allclose(q.sum(1), 1, rtol=0, atol=1e-5))


def _inputs_of_layers(model: Any, obs: np.ndarray) -> list[np.ndarray]:
    inputs: list[np.ndarray] = []
    try:
        model = copy.deepcopy(model)  # a user's `forward` may count its calls
        model.eval()
        for layer in model.sublayers(include_self=True):
            if isinstance(layer, _WEIGHTED):
                layer.register_forward_pre_hook(lambda _, args: inputs.append(args[0].numpy()))
        with globals_untouched(), muted(), paddle.no_grad():
            state = [paddle.zeros([len(obs), size])] if (size := state_size_of(model)) else []
            model(to_model_input(model, obs), *state)
    except Exception:  # such as a model that its algorithm calls in another way
        return []
    return inputs
