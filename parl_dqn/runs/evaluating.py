"""`evaluate`: an agent, a run and a rule all play the same episodes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.importing import find_named
from parl_dqn._common.shell import called_from
from parl_dqn.env.first_look import first_info
from parl_dqn.env.inner_wrappers import add_inner_wrappers
from parl_dqn.env.layers import single_env_in
from parl_dqn.env.make import is_env_object
from parl_dqn.env.mixed_actions import actions_of
from parl_dqn.env.named import env_from
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.env.streams import global_streams_kept
from parl_dqn.evaluation.episodes import episodes_of
from parl_dqn.evaluation.players import RANDOM, Match, Rule
from parl_dqn.evaluation.playing import play_episodes, step_cap
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.schema import NOTE
from parl_dqn.settings.stored import storable, unstored


@called_from("python")
def evaluate(
    policy: Any,
    env: Any = None,
    episodes: int = 10,
    *,
    seed: int | None = None,
    cases: Iterable[Any] | None = None,
    epsilon: float = 0.0,
    max_steps: int | None = None,
) -> Evaluation:
    """Scores a policy. Calls with the same `seed` and `cases` play the same episodes.

    Args:
        policy: An agent; a run or its folder, for its best weights; "random"; or a rule, which is a
            function from `(obs, mask)` to an action, or its name as "file.py:function".
        env: An environment, an id, a class or a function. Without one, an agent or a run plays
            its own task, with its arguments, its wrappers and its `eval_max_steps`.
        episodes: How many.
        seed: Picks the episodes. Without one, they are the test episodes, as in `parl-dqn eval`.
        cases: The `options` of one `reset` each. Each is played once, in place of `episodes`.
        epsilon: The probability of a random action.
        max_steps: Where an episode is cut, as in `DQNAgent.evaluate`.
    """
    if hasattr(policy, "training_loop") or is_run(policy):
        options = {"seed": seed, "cases": cases, "epsilon": epsilon}
        with _agent_and_env(policy, env) as (agent, played_in):
            if env is None and max_steps is None and agent.settings:
                max_steps = agent.settings.eval_max_steps
            return agent.evaluate(played_in, episodes, max_steps=max_steps, **options)
    if env is None:
        raise InputError("evaluate needs an environment for a rule, or for random play")
    rule, played = rule_from(policy), episodes_of(seed, episodes, cases)
    with ExitStack() as stack, global_streams_kept():
        made = add_inner_wrappers(env_from(env))
        if not is_env_object(env):
            stack.callback(made.close)
            first_info(made)  # as for a run, so that instances that come in order are the same
        if single_env_in(made) is not made:
            raise InputError("evaluation needs a single environment, not a vector environment")
        player = RANDOM if rule is None else Rule(rule, actions_of(made.action_space))
        stack.enter_context(EnvStatistics(made).frozen(None))
        return play_episodes(made, Match(player, epsilon), played, step_cap(made, max_steps))


def is_run(policy: Any) -> bool:
    named = isinstance(policy, str) and policy != "random" and os.path.isdir(RunFolder(policy).root)
    return named or isinstance(policy, os.PathLike)


def rule_from(policy: Any) -> Any:
    """The function; None for random play."""
    if isinstance(policy, str) and policy.strip().lower() == "random":
        return None
    if isinstance(policy, str) and policy.rpartition(":")[2].isidentifier() and ":" in policy:
        policy = find_named("policy", policy)
    if isinstance(policy, type) or not callable(policy):
        raise InputError(
            f'a policy is an agent, a run folder, "random" or a function of (obs, mask), '
            f"not {policy!r:.80}"
        )
    return policy


@contextmanager
def _agent_and_env(policy: Any, env: Any) -> Iterator[tuple[Any, Any]]:
    if hasattr(policy, "training_loop"):
        if _is_own_task(policy, env):
            name = policy.settings and policy.settings.env
            env = policy.env if name is None else name
        yield policy, env
        return
    agent = _agent_of(policy, env)
    with nullcontext() if is_env_object(agent.settings.env) else closing(agent.env):
        yield agent, agent.env if _is_own_task(agent, env) else env


def _is_own_task(agent: Any, env: Any) -> bool:
    """It refuses a name that would be one task for an agent, and another for the rule beside it."""
    settings = agent.settings  # an agent that was built by hand has none
    if env is None or settings is None or is_env_object(env):
        return env is None
    own, given = (storable(x).env for x in (settings, settings.model_copy(update={"env": env})))
    # All lambdas are stored as the same note, and a notebook's edited class has its old name.
    by_identity = NOTE.fullmatch(str(given)) or (callable(env) and callable(settings.env))
    is_own = env == settings.env if by_identity else given == own
    if is_own and (settings.env_args or settings.wrappers):
        raise InputError(
            "this policy was trained with env_args or wrappers, which a rule would not get from "
            "that name; pass an environment that you have made, or none for the policy's own task"
        )
    return is_own


def _agent_of(run: Any, env: Any) -> Any:
    """What `train` gave still has the objects that its folder lacks."""
    from parl_dqn.runs.factory import load_agent

    given = unstored(run.agent.settings) if hasattr(run, "agent") else {}
    stored, model = (settings := RunFolder(run).read_settings()).env, settings.model
    # A function stands in for one that was not stored, unless the run has arguments for its own.
    keeps_own = "env" in given and (settings.env_args or settings.wrappers)
    if env is not None and (
        is_env_object(given.get("env"))
        or (model == "candidates" and is_env_object(env))  # it may have another number of them
        or stored is None
        or (NOTE.fullmatch(stored) and not keeps_own)
    ):
        as_it_is = {"env_args": {}, "wrappers": (), "history": 1} if is_env_object(env) else {}
        given |= {"env": env, **as_it_is}
    return load_agent(run, **given)
