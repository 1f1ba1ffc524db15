import copy

import numpy as np
import paddle
import psutil
import pytest
from parl_users.support import example, run_block

import parl_dqn
from parl_dqn import DQNAgent, InputError, as_parl_algorithm


@pytest.fixture(scope="module")
def program(parl, gym):
    """The example with its imports turned back, so that every class in it is PARL's."""
    return example("parl_style.py", parl_dqn="parl", gymnasium="gym")


def twins(program):
    """PARL's model, and our MLP with the same weights."""
    paddle.seed(0)
    theirs, ours = program.QNetwork(4, 2), parl_dqn.MLP(4, 2, hidden=(64, 64))
    ours.set_weights(dict(zip(ours.get_weights(), theirs.get_weights().values(), strict=True)))
    return theirs, ours


def batches(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        obs, next_obs = rng.normal(size=(2, 32, 4)).astype("float32")
        reward = rng.normal(size=32).astype("float32")
        yield obs, rng.integers(2, size=32), reward, next_obs, rng.random(32) < 0.2


def losses(program, alg, count=25):
    agent, result = program.BalancingAgent(alg, 2, 100), []
    for step, batch in enumerate(batches(count), 1):
        result.append(agent.learn(*batch))
        if step % 10 == 0:
            agent.alg.sync_target()
    return result


def same_weights(one, other):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(np.array_equal(a.numpy(), b.numpy()) for a, b in pairs)


def test_importing_parl_leaves_no_port_open_beyond_loopback(parl):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses = {c.laddr.ip for p in processes for c in p.net_connections("inet") if not c.raddr}
    assert addresses <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("name", ["DQN", "DDQN"])
def test_our_losses_are_parls_step_for_step_under_parls_agent(parl, program, name):
    def ours(model, backend):
        alg = getattr(parl_dqn, name)(model, gamma=0.9, lr=1e-3, backend=backend)
        return losses(program, as_parl_algorithm(alg))

    expected = losses(program, getattr(parl.algorithms, name)(twins(program)[0], 0.9, 1e-3))
    assert ours(twins(program)[0], "auto") == pytest.approx(expected, rel=2e-5)
    assert ours(twins(program)[1], "paddle") == pytest.approx(expected, rel=2e-5)
    assert ours(twins(program)[1], "fused") == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("name", ["DQN", "DDQN"])
def test_a_model_with_batch_norm_gives_parls_losses_and_statistics(parl, program, name):
    class Normed(parl.Model):
        def __init__(self):
            super().__init__()
            paddle.seed(0)
            self.hidden = paddle.nn.Linear(4, 8, bias_attr=False)
            self.norm, self.out = paddle.nn.BatchNorm1D(8), paddle.nn.Linear(8, 2)

        def forward(self, obs):
            return self.out(self.norm(self.hidden(3 * obs + 5)))

    theirs, ours = (getattr(x.algorithms, name)(Normed(), 0.9, 1e-3) for x in (parl, parl_dqn))
    expected = losses(program, theirs)
    assert losses(program, as_parl_algorithm(ours)) == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(ours.model.norm._mean, theirs.model.norm._mean, atol=1e-4)
    obs = paddle.randn([5, 4])
    np.testing.assert_allclose(ours.predict(obs), theirs.predict(obs), atol=1e-4)


def test_a_layer_that_is_noisy_in_training_mode_explores_as_under_parl(parl):
    class Noisy(parl.Model):
        def __init__(self):
            super().__init__()
            paddle.seed(0)
            self.out = paddle.nn.Linear(4, 2)

        def forward(self, obs):
            return self.out(obs) + (paddle.randn([2]) if self.training else 0)

    def actions(library):
        alg = library.algorithms.DQN(Noisy(), 0.9, 1e-3)
        return [int(alg.predict(paddle.zeros([4])).argmax()) for _ in range(30)]

    assert actions(parl_dqn) == actions(parl) and set(actions(parl)) == {0, 1}


def test_the_example_trains_alike_on_both_libraries(parl, program):
    def run(module):
        np.random.seed(0)
        paddle.seed(0)
        env = parl_dqn.env.CompatWrapper("CartPole-v1")  # PARL's differs on purpose
        env.seed(0)
        alg = module.parl.algorithms.DDQN(module.QNetwork(4, 2), gamma=0.99, lr=1e-3)
        agent = module.BalancingAgent(alg, 2, 600)
        return module.train(agent, env, module.ReplayMemory(520, 4, 0), 600)

    assert issubclass(program.BalancingAgent, parl.Agent)
    expected = run(program)
    assert len(expected) == 51
    assert run(example("parl_style.py")) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["DQN", "DDQN"])
def test_our_agent_drives_parls_algorithm_as_it_does_ours(parl, program, name):
    def trained(alg):
        alg.sync_every = 10
        agent = DQNAgent(alg, "CartPole-v1", warmup_steps=20, batch_size=16, n_step=1, seed=0)
        agent.fit(56, progress=False)  # ten updates
        assert same_weights(alg.model, alg.target_model)
        agent.fit(20, progress=False)
        assert not same_weights(alg.model, alg.target_model)
        return np.concatenate([w.ravel() for w in alg.model.get_weights().values()])

    theirs, ours = twins(program)
    expected = trained(getattr(parl_dqn, name)(ours, 0.9, 1e-3))
    actual = trained(getattr(parl.algorithms, name)(theirs, 0.9, 1e-3))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_checkpoint_of_parls_algorithm_resumes_exactly(parl, program, tmp_path):
    algs = [parl.algorithms.DQN(program.QNetwork(4, 2), 0.9, 1e-3) for _ in range(2)]
    whole, resumed = (DQNAgent(alg, "CartPole-v1", warmup_steps=20, seed=0) for alg in algs)
    whole.fit(40, progress=False)
    whole.save_checkpoint(tmp_path / "checkpoint")
    resumed.load_checkpoint(tmp_path / "checkpoint")
    for agent in (whole, resumed):
        agent.fit(20, progress=False)
    assert same_weights(whole.alg.model, resumed.alg.model)


def test_asking_parls_algorithm_for_what_it_lacks_is_a_clear_error(parl, program):
    alg = parl.algorithms.DQN(program.QNetwork(4, 2), 0.9, 1e-3)
    with pytest.raises(InputError, match="n-step"):
        DQNAgent(alg, "CartPole-v1", n_step=3)
    memory = parl_dqn.ReplayMemory(10, sampler=parl_dqn.Proportional())
    with pytest.raises(InputError, match="prioritized"):
        DQNAgent(alg, "CartPole-v1", memory=memory)
    alg.tau = 0.5
    with pytest.raises(InputError, match="tau"):
        DQNAgent(alg, "CartPole-v1")


def test_parls_model_learns_with_priorities_and_n_steps(program):
    def weights(model):
        agent = DQNAgent(parl_dqn.PERDQN(model), "CartPole-v1", n_step=3, warmup_steps=20, seed=0)
        agent.fit(60, progress=False)
        return np.concatenate([w.ravel() for w in model.get_weights().values()])

    theirs, ours = twins(program)
    np.testing.assert_allclose(weights(theirs), weights(ours), atol=1e-4)
    assert not same_weights(theirs, twins(program)[0])


def test_weights_pass_between_the_libraries(parl, program, tmp_path):
    theirs = parl.Agent(parl.algorithms.DQN(program.QNetwork(4, 2), 0.9, 1e-3))
    for writer_is_parl in (True, False):
        ours = parl_dqn.Agent(parl_dqn.DQN(example("parl_style.py").QNetwork(4, 2)))
        writer, reader = (theirs, ours) if writer_is_parl else (ours, theirs)
        assert not same_weights(ours.alg.model, theirs.alg.model)
        writer.save(str(tmp_path / "weights"))
        reader.restore(str(tmp_path / "weights"))
        assert same_weights(ours.alg.model, theirs.alg.model)


@pytest.mark.parametrize("count", [3, 6])
@pytest.mark.parametrize("from_parl", [True, False])
def test_replay_files_pass_between_the_libraries(parl, tmp_path, count, from_parl):
    memories = parl.utils.ReplayMemory(4, 2, 0), parl_dqn.utils.ReplayMemory(4, 2, 0)
    writer, reader = memories if from_parl else memories[::-1]
    for step in range(count):
        writer.append([step, 0], step % 2, step, [step + 1, 0], step == 2)
    writer.save(str(tmp_path / "memory"))
    reader.load(str(tmp_path / "memory.npz"))
    for memory in memories:
        memory.append([9, 9], 1, 9, [9, 9], True)
    assert reader.size() == 4
    np.testing.assert_equal(*(memory.sample_batch_by_index(np.arange(4)) for memory in memories))


def test_parls_agent_restores_into_a_fused_algorithm_and_sets_its_attributes(
    parl, program, tmp_path
):
    source, alg = (parl_dqn.DQN(parl_dqn.MLP(4, 2), backend="fused") for _ in range(2))
    parl.Agent(as_parl_algorithm(source)).save(str(tmp_path / "weights"))
    agent = parl.Agent(as_parl_algorithm(alg))
    agent.restore(str(tmp_path / "weights"))
    agent.alg.sync_target()
    agent.alg.gamma = source.gamma = 0.5
    batch = next(batches(1))
    assert float(alg.learn(*batch)) == float(source.learn(*batch))

    copy.deepcopy(agent).alg.learn(*batch)
    assert same_weights(alg.model, source.model)


def test_parls_compat_wrapper_goes_into_our_agent_with_its_limit_as_a_truncation(program):
    env = program.CompatWrapper(program.gym.make("CartPole-v1", max_episode_steps=4))
    agent = parl_dqn.make_agent(env, n_step=1)
    agent.fit(12, progress=False)
    assert agent.history.lengths == [4, 4, 4]
    assert not agent.memory.sample(200).terminal.any()


def test_the_docs_example_runs(parl):
    page = run_block("parl.md", "import parl\n")
    assert page.their_agent.alg.model is page.ours.model
    assert not same_weights(page.theirs.model, page.theirs.target_model)
