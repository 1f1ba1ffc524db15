"""Tic-tac-toe by self-play. It needs the games extra.

python examples/self_play.py
"""

import pettingzoo

import parl_dqn

if __name__ == "__main__":
    game = pettingzoo.make("aec", "classic/tictactoe-v3")
    beginner = parl_dqn.make_agent("pettingzoo:classic/tictactoe-v3", seed=1)
    beginner.fit(5000)
    agent = parl_dqn.make_agent("pettingzoo:classic/tictactoe-v3")
    agent.fit(100_000)
    print("against random play:", agent.evaluate(game, 200))
    print("against a beginner:", agent.evaluate(game, 200, opponent=beginner, opening=2))
