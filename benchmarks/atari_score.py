"""A preset's score after so many CPU minutes of training, on one thread.

python benchmarks/atari_score.py ALE/Pong-v5 --sticky-actions 0 --seed 0 --minutes 9 18

It takes the flags of `parl-dqn train`. The weights of that moment play 10 new games, off the clock.
"""

import time

from parl_dqn import make_agent
from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings

if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", required=True)
    add_setting_flags(parser)
    args = parser.parse_args()
    agent, spent = make_agent(**{"threads": 1, **given_settings(args)}), 0.0
    for minutes in args.minutes:
        began = time.process_time() - spent
        while (spent := time.process_time() - began) < 60 * minutes:
            agent.fit(500, progress=False)
        result = agent.evaluate(agent.settings.env, epsilon=agent.settings.eval_epsilon)
        print(f"seed {agent.seed}, {minutes:g} min, {agent.steps:,} steps: {result}", flush=True)
