"""One scorer for all jobs, against two rules: on shops of 6 jobs, and then untrained on 12."""

from job_shop import JobShop, most_work_first, shortest_first

import parl_dqn

for instances in ("test.csv", "larger.csv"):  # the second time, it only plays the trained runs
    parl_dqn.sweep(
        JobShop,
        "runs/choose-a-job",
        variants={"Candidates": {"model": "candidates"}},
        baselines={"SPT": shortest_first, "MWKR": most_work_first},
        reference="MWKR",
        metric="-makespan",
        seeds=[0, 1, 2],
        eval_env_args={"instances": "validation.csv"},
        eval_episodes=40,
        test_env_args={"instances": instances},
        cases=[{"instance": number} for number in range(100)],
    )
