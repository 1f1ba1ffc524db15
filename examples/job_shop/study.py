"""Does our variant beat DQN and two rules, on job shops that it has never seen?"""

import paddle
from job_shop import JobShop, most_work_first, shortest_first

import parl_dqn
from parl_dqn import best_legal, pick


class Cautious(parl_dqn.DQN):
    """Trusts the lower of the two networks' values of the next action."""

    def td_target(self, batch: parl_dqn.Batch) -> paddle.Tensor:
        online, target = self.model(batch.next_obs), self.target_model(batch.next_obs)
        action = best_legal(online, batch.next_mask)
        value = paddle.minimum(pick(online, action), pick(target, action))
        return batch.reward + batch.discount * value


study = parl_dqn.sweep(
    JobShop,
    "runs/job-shop",
    variants={
        "DQN": {"algo": "dqn"},
        "Double": {"algo": "double"},
        "Dueling": {"algo": "dqn", "dueling": True},
        "PER": {"algo": "per"},
        "Cautious (ours)": {"algo": Cautious},
    },
    baselines={"SPT": shortest_first, "MWKR": most_work_first},
    reference="MWKR",
    metric="-makespan",  # a key of info; the minus says that less is better
    seeds=[0, 1, 2],
    env_args={"instances": "train.csv"},
    eval_env_args={"instances": "validation.csv"},  # these pick each run's best weights
    eval_episodes=40,
    test_env_args={"instances": "test.csv"},
    cases=[{"instance": number} for number in range(100)],  # each is played once
)

parl_dqn.report(study, "runs/job-shop/paper", format="pdf", title="Job shop", ylabel="Makespan")
