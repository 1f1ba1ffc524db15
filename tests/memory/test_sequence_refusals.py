"""What a recurrent model could not learn from as it was meant."""

import numpy as np
import pytest
from harder_envs import Cue

from parl_dqn import DQN, MLP, DQNAgent, InputError, Recurrent, ReplayMemory


def offline(path, order, terminal):
    steps = np.array(order, np.float32)[:, None]
    columns = {"obs": steps, "next_obs": steps + 1, "action": np.arange(len(steps)) % 2}
    ends = {"terminal": np.full(len(steps), terminal), "truncated": 0 * steps[:, 0]}
    np.savez(path / "data.npz", reward=steps[:, 0], **columns, **ends)
    return DQNAgent(DQN(Recurrent(MLP(1, 2))), None, dataset=path / "data.npz", offline=True)


def test_shuffled_rows_are_refused_though_two_follow_each_other_by_chance(tmp_path):
    with pytest.raises(InputError, match="put each episode's steps in order"):
        offline(tmp_path, [5, 0, 1, 7, 4, 2, 6, 3], terminal=False)
    assert len(offline(tmp_path, range(8), terminal=False).memory) == 8
    assert len(offline(tmp_path, [0] * 8, terminal=True).memory) == 8  # episodes of one step


def test_an_override_of_sample_may_weigh_the_steps_but_not_change_them():
    class Changing(ReplayMemory):
        field = "weight"

        def sample(self, batch_size):
            drawn = super().sample(batch_size)
            return drawn._replace(**{self.field: getattr(drawn, self.field) + 1})

    model = Recurrent(MLP(3, 2), 4)
    options = {"warmup_steps": 8, "batch_size": 2, "sequence_length": 2, "burn_in": 0}
    agent = DQNAgent(DQN(model, backend="paddle"), Cue(), memory=Changing(50), **options)
    agent.fit(12, progress=False)
    agent.memory.field = "reward"
    with pytest.raises(InputError, match=r"Changing\.sample changes the steps"):
        agent.learn()
