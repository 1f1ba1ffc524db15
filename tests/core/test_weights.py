import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, both_backends, jitter, random_batch, small_mlp

from parl_dqn import DQN, MLP, Agent, InputError, Model
from parl_dqn.state.archive import write_archive


def make_agent(seed=0, **options):
    return Agent(DQN(small_mlp(seed), **options))


@both_backends
def test_save_holds_the_latest_update_and_restore_brings_it_back(backend, tmp_path):
    saver, reader = make_agent(backend=backend), make_agent(1, backend=backend)
    saver.alg.learn(**random_batch())
    saver.save(tmp_path / "new folder" / "model")
    reader.restore(tmp_path / "new folder" / "model")
    np.testing.assert_equal(reader.alg.model.get_weights(), saver.alg.model.get_weights())


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_restore_reads_what_paddle_saved(protocol, tmp_path):
    model, agent, path = small_mlp(7), make_agent(), str(tmp_path / "model")
    paddle.save(model.state_dict(), path, protocol=protocol)
    agent.restore(path)
    np.testing.assert_equal(agent.alg.model.get_weights(), model.get_weights())


def test_paddle_loads_what_we_saved(tmp_path):
    model, agent, path = small_mlp(7), make_agent(), str(tmp_path / "model")
    agent.save(path)
    model.set_state_dict(paddle.load(path))
    np.testing.assert_equal(model.get_weights(), agent.alg.model.get_weights())


def test_restore_reads_a_run_folders_weights(tmp_path):
    weights, agent = small_mlp(7).get_weights(), make_agent()
    write_archive(tmp_path / "best", "weights", weights)
    agent.restore(tmp_path / "best")
    np.testing.assert_equal(agent.alg.model.get_weights(), weights)


def test_a_pickle_that_would_call_a_function_is_refused(tmp_path):
    marker, path = tmp_path / "marker", tmp_path / "model"

    class LeavesMarker:
        def __reduce__(self):
            return Path.touch, (marker,)

    path.write_bytes(pickle.dumps({"weight": LeavesMarker()}))
    with pytest.raises(InputError, match="only arrays are read"):
        make_agent().restore(path)
    assert not marker.exists()
    pickle.loads(path.read_bytes())
    assert marker.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:250] + bytes([data[250] ^ 1]) + data[251:], "checksum"),
        (lambda data: data.replace(b"weights 1 crc32", b"weights 2 crc32"), "version 2"),
        (lambda data: pickle.dumps([1, 2]), "not a file of weights"),
        (lambda data: pickle.dumps({"w": np.array([None])}), "not of numbers"),
    ],
)
def test_a_damaged_file_changes_nothing(damage, message, tmp_path):
    agent, path = make_agent(), tmp_path / "model"
    make_agent(1).save(path)
    path.write_bytes(damage(path.read_bytes()))
    before = agent.get_weights()
    with pytest.raises(InputError, match=message):
        agent.restore(path)
    np.testing.assert_equal(agent.get_weights(), before)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        make_agent().restore(tmp_path / "absent")


def test_weights_of_another_size_name_the_key(tmp_path):
    Agent(DQN(MLP(4, 2, (128, 64)))).save(tmp_path / "model")
    agent = Agent(DQN(MLP(4, 2, (128, 128))))
    before = agent.get_weights()
    with pytest.raises(InputError, match=r"head.0.weight has shape \[128, 64\].*\[128, 128\]"):
        agent.restore(tmp_path / "model")
    np.testing.assert_equal(agent.get_weights(), before)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda weights: weights.pop("head.2.bias"),
        lambda weights: weights.update({"head.2.bias.copy": np.zeros(3)}),
        lambda weights: weights.update({"head.2.bias": np.full(3, np.nan)}),
        lambda weights: weights.update({"head.2.bias": np.full(3, 1e300)}),
        lambda weights: weights.update({"head.2.bias": np.array(list("abc"))}),
    ],
)
def test_one_bad_weight_leaves_the_model_untouched(spoil):
    agent, weights = make_agent(), make_agent(1).get_weights()
    before = agent.get_weights()
    spoil(weights)
    with pytest.raises(InputError, match=r"head\.2\.bias"):
        agent.set_weights(weights)
    np.testing.assert_equal(agent.get_weights(), before)


def test_an_agents_weights_are_its_models_as_in_parl():
    agent, other = make_agent(), make_agent(1)
    agent.alg.model.set_weights(other.get_weights())
    np.testing.assert_equal(agent.get_weights(), other.alg.model.get_weights())
    agent.set_weights(third := small_mlp(7).get_weights())
    np.testing.assert_equal(agent.alg.model.get_weights(), third)


def test_sync_weights_to_keeps_decay_of_the_target():
    source, target = small_mlp(), small_mlp()
    jitter(target)
    new, old = source.get_weights(), target.get_weights()
    source.sync_weights_to(target, decay=0.9)
    for name, blended in target.get_weights().items():
        assert_close(blended, 0.9 * old[name] + 0.1 * new[name], 1e-6)


def test_a_layer_that_is_used_twice_decays_once():
    def twice(bias):
        model = Model()
        model.first = model.second = paddle.nn.Linear(1, 1)
        model.first.bias.set_value(np.float32([bias]))
        return model

    target = twice(0)
    twice(8).sync_weights_to(target, decay=0.75)
    assert target.second.bias.item() == 2


def test_an_inference_model_matches_and_training_goes_on(tmp_path):
    agent, batch, path = make_agent(), random_batch(), str(tmp_path / "policy")
    agent.alg.learn(**batch)
    q = agent.alg.predict(batch["obs"]).numpy()
    agent.save_inference_model(path, [[None, 4]], ["float32"])
    agent.alg.learn(**batch)
    assert agent.alg.backend == "fused" and agent.alg.model.training
    assert_close(paddle.jit.load(path)(paddle.to_tensor(batch["obs"])).numpy(), q, 1e-6)


def test_a_file_names_only_what_every_numpy_has(tmp_path):
    class Public(pickle.Unpickler):
        def find_class(self, module, name):
            assert (module, name) in {("numpy", "ndarray"), ("numpy", "dtype")}
            return super().find_class(module, name)

    agent = make_agent()
    agent.save(tmp_path / "weights")
    with open(tmp_path / "weights", "rb") as file:
        np.testing.assert_equal(Public(file).load(), agent.get_weights())
