import csv
import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from run_support import cli
from scored_envs import GlobalDraws, OwnGenerator, Parcels, by_the_sign

from parl_dqn import DQN, MLP, DQNAgent, InputError, evaluate, load_agent, make_agent, train

SMALL = {"steps": 60, "warmup_steps": 20, "eval_episodes": 2, "hidden": 8, "visualdl": False}


@pytest.mark.parametrize("env", [Parcels, OwnGenerator, GlobalDraws])
def test_all_policies_play_the_same_instances_however_the_environment_draws(env):
    policies = by_the_sign, lambda obs: 0, "random", make_agent(env, seed=3)
    results = [evaluate(policy, env, 8) for policy in policies]
    luck = [np.mod(result.returns, 1).round(9).tolist() for result in results]
    assert luck == [luck[0]] * 4 and len(set(luck[0])) == 8
    assert {tuple(result.seeds) for result in results} == {tuple(results[0].seeds)}
    assert evaluate("random", env, 3).returns == results[2].returns[:3]
    assert not set(evaluate(by_the_sign, env, 8, seed=1).returns) & set(results[0].returns)


def test_each_case_is_played_once_and_stays_as_it_was():
    cases = [{"luck": n} for n in range(50)]
    for policy in (by_the_sign, make_agent(Parcels)):
        result = evaluate(policy, Parcels(), cases=cases)
        assert len(result.returns) == 50 and cases[7] == {"luck": 7}
    result = evaluate(by_the_sign, Parcels, cases=iter(cases))
    assert result.info == {"cost": [*range(50)]} and result.returns[7] == -7
    assert result.interval == pytest.approx((-28.643, -20.357), abs=1e-3)


def test_a_rule_gets_truth_values_as_its_mask_and_must_keep_to_it():
    def first_legal(obs, mask):
        return np.arange(6)[mask][0]

    taxi = next(name for name in ("Taxi-v4", "Taxi-v3") if name in gymnasium.registry)
    assert evaluate(first_legal, taxi, 2).returns == [-200, -200]  # an illegal one costs 10
    with pytest.raises(InputError, match="rule <lambda> chose illegal action 5"):
        evaluate(lambda obs, mask: 5, taxi)


def test_a_rule_keeps_its_own_parameter_and_gets_raw_rewards():
    normalized = gymnasium.wrappers.NormalizeReward(Parcels())
    assert evaluate(lambda obs, side=1: side, normalized) == evaluate(lambda obs: 1, Parcels)


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        (lambda obs, mask: None, {}, "must return an action"),
        (lambda obs, mask: 2, {}, "2 is not an action"),
        (lambda: 0, {}, r"must take \(obs, mask\)"),
        ("randon", {}, "a policy is an agent"),
        ("random", {"cases": {"luck": 1}}, "cases must be a list"),
        ("random", {"cases": []}, "cases is empty"),
    ],
)
def test_a_wrong_call_names_its_cause(policy, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(policy, Parcels, **options)


def test_a_rule_needs_no_paddle():
    code = "import sys; sys.modules['paddle'] = None; import parl_dqn; "
    code += "assert parl_dqn.evaluate(lambda obs: 0, 'CartPole-v1').mean < 12"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_run_is_scored_by_its_best_weights_on_its_own_task(tmp_path):
    class Local(Parcels):
        pass

    for number, env in enumerate((Parcels, "scored_envs:Parcels", Local)):
        run = train(env, tmp_path / str(number), env_args={"toll": 100}, **SMALL)
        agent = load_agent(run, env=env)
        for policy in (run, run.path, str(run.path)):
            assert evaluate(policy, Parcels()).mean > -100
            with pytest.raises(InputError, match="which a rule would not get"):
                evaluate(policy, env)
        for policy in (run, agent, *[run.path] * (env is not Local)):
            assert evaluate(policy, episodes=4) == agent.evaluate(env, 4)
        assert evaluate(run).mean < -100


def test_a_runs_own_task_is_cut_where_its_own_score_was(tmp_path):
    run = train("CartPole-v1", tmp_path, eval_max_steps=4, **SMALL)
    for policy in (run, run.path, run.agent):
        assert evaluate(policy, episodes=2).lengths == [4, 4]
        assert evaluate(policy, episodes=2, max_steps=5).lengths == [5, 5]
    assert min(evaluate(run, "CartPole-v1", 2).lengths) > 5  # as a rule would play it


def test_a_run_plays_the_function_that_it_is_given_though_it_trained_on_a_namesake(tmp_path):
    run = train(lambda: gymnasium.make("CartPole-v1"), tmp_path, **SMALL)
    for policy in (run, run.path, run.agent):
        result = evaluate(policy, lambda: gymnasium.make("CartPole-v1", max_episode_steps=3), 2)
        assert result.lengths == [3, 3]


def test_a_run_and_its_folder_give_another_function_their_history(tmp_path):
    run = train(lambda: gymnasium.make("CartPole-v1"), tmp_path, history=2, **SMALL)
    for policy in (run, run.path):
        result = evaluate(policy, lambda: gymnasium.make("CartPole-v1", max_episode_steps=3), 2)
        assert result.lengths == [3, 3]


def test_a_run_keeps_its_functions_arguments_from_another_function(tmp_path):
    run = train(
        lambda name: gymnasium.make(name), tmp_path, env_args={"name": "CartPole-v1"}, **SMALL
    )
    result = evaluate(run, lambda: gymnasium.make("CartPole-v1", max_episode_steps=3), 2)
    assert result.lengths == [3, 3]


def test_an_agent_plays_a_class_as_it_is_after_an_edit():
    old, new = (type("Cart", (CartPoleEnv,), {}) for _ in range(2))
    new.step = lambda self, action: (CartPoleEnv.step(self, action)[0], 7.0, True, False, {})
    assert evaluate(make_agent(old), new, 2).returns == [7, 7]


def test_a_run_leaves_the_callers_environment_open(tmp_path):
    env, closed = Parcels(), []
    env.close = lambda: closed.append(True)
    run = train(env, tmp_path, **SMALL)
    for policy, given in ((run, None), (run, env), (run.path, env)):
        evaluate(policy, given, 2)
    assert not closed


def test_an_agent_that_was_built_by_hand_is_scored_too():
    agent = DQNAgent(DQN(MLP(4, 2, ())), gymnasium.make("CartPole-v1"))
    for env in (None, "CartPole-v1", gymnasium.make("CartPole-v1")):
        assert evaluate(agent, env, 2) == agent.evaluate("CartPole-v1", 2)


def test_q_values_are_those_that_it_acts_by_and_leave_the_state_alone():
    agent = make_agent("FrozenLake-v1", recurrent=True)
    agent.predict(3)
    q = agent.q_values(5)
    assert type(q) is np.ndarray and q.shape == (4,) and (agent.q_values(5) == q).all()
    assert agent.q_values(5, [1, 0, 1, 1]).tolist() == [q[0], -np.inf, q[2], q[3]]
    assert agent.predict(5) == q.argmax() and (agent.q_values(5) != q).any()


def test_a_trace_has_each_step_of_the_episodes_that_are_scored(tmp_path, capsys):
    run, file = train(Parcels, tmp_path / "run", **SMALL), tmp_path / "steps.csv"
    capsys.readouterr()
    for _ in range(2):
        assert cli("eval", run.path, "--episodes", 3, "--trace", file, "--json") == 0
    result = json.loads(capsys.readouterr().out.splitlines()[0])
    rows = [{k: float(v) for k, v in r.items()} for r in csv.DictReader(file.read_text().split())]
    assert result["returns"] == evaluate(run, Parcels, 3).returns and len(rows) == 15
    assert [row["info_cost"] for row in rows if row["terminated"]] == result["info"]["cost"]
    assert [row["seed"] for row in rows[::5]] == result["seeds"]
    agent = load_agent(run)
    for row in rows:
        q = agent.q_values([row["obs_0"]])
        assert [row["q_0"], row["q_1"]] == pytest.approx(q) and row["action"] == q.argmax()
    assert cli("eval", run.path, "--trace", run.path / "metrics.csv") == 2


def test_the_last_frame_is_written_at_full_size(tmp_path):
    from PIL import Image

    pytest.importorskip("pygame")
    run, file = train("CartPole-v1", tmp_path / "run", **SMALL), tmp_path / "end.png"
    assert [cli("play", run.path, "--png", file) for _ in range(2)] == [0, 0]
    with Image.open(file) as picture:
        assert picture.size == (600, 400)
    Image.new("RGB", (9, 9)).save(file)
    assert cli("play", run.path, "--png", file) == 2
