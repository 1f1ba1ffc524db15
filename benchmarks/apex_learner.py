"""What one Ape-X learner can take in, beside a run without actors, and the bytes that it takes.

The actor shares this machine's cores, so steps are counted against the processor time of the
learner's own process. That includes Ray's threads, and leaves out waiting.
"""

import pickle
import time
from typing import Any

from parl_dqn import make_agent
from parl_dqn.agents.algorithm_state import acting_state
from parl_dqn.distributed.acting import Explorer

TASKS = {  # the steps that are timed, and what differs from the preset
    "CartPole-v1": (64_000, {}),
    "ALE/Pong-v5": (6400, {"memory_size": 20_000, "warmup_steps": 640}),
}


def rate(agent: Any, steps: int) -> float:
    with agent:
        agent.fit(agent.warmup_steps + 640, progress=False)
        start = time.process_time()
        agent.fit(steps, progress=False)
        return steps / (time.process_time() - start)


def bytes_a_transition(settings: Any) -> float:
    actor, shipments = Explorer(settings, 0, seed=0), 50
    size = sum(len(pickle.dumps(actor.collect(0))) for _ in range(shipments))
    return size / shipments / settings.actor_batch


if __name__ == "__main__":
    for env, (steps, changes) in TASKS.items():
        options = {"replay": "proportional", "threads": 1, **changes}
        alone = rate(make_agent(env, **options), steps)
        learner = make_agent(env, actors=1, **options)
        with_actor = rate(learner, steps)
        print(
            f"{env}: the learner takes {with_actor:,.0f} steps a processor second, "
            f"{with_actor / alone:.2f}x the {alone:,.0f} without actors; "
            f"{bytes_a_transition(learner.settings):,.0f} bytes a transition, "
            f"{len(pickle.dumps(acting_state(learner.alg))):,} a publication of weights"
        )
