"""The share of a bare `AtariVectorEnv`'s rate that is left with 8 Breakout games in the warm-up."""

from collections.abc import Iterator
from functools import partial

import gymnasium
from cartpole_envs import bare
from harness import compare, rates

STEPS = 800


def bare_breakout() -> Iterator[float]:
    """With the preprocessing of `--num-envs 8`."""
    options = {"reward_clipping": False, "use_fire_reset": False}
    return bare(gymnasium.make_vec("ale_py:ALE/Breakout-v5", 8, **options), STEPS)


def breakout_agent() -> Iterator[float]:
    """The `atari` preset in its warm-up. As for the bare one, the first reset is not timed."""
    from parl_dqn import make_agent

    agent = make_agent("ALE/Breakout-v5", num_envs=8, warmup_steps=10**9)
    agent.fit(80, progress=False)
    return rates(partial(agent.fit, progress=False), STEPS)


if __name__ == "__main__":
    contestants = {"peer: 8 bare games": bare_breakout, "an agent on 8 games": breakout_agent}
    compare(contestants, "steps/s", more_is_better=True, rounds=20)
