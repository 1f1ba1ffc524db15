"""Each reader loads a mangled file or refuses it in one line, within a cap on memory.

FUZZ_EXAMPLES=1000 pytest tests/state/test_fuzz.py runs it for longer.
"""

import io
import json
import os
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from samples.write import frames_agent

from parl_dqn import InputError
from parl_dqn.runs.metrics import read_metrics
from parl_dqn.settings.file import read_settings

V1 = Path(__file__).parents[1] / "samples/v1"
MOST_BYTES = 2**26
fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)))

TOKENS = [b"\xff\xff\xff\x7f", b"r\xff\xff\xff\x0f", b"\x8e\xff\xff\xff\xff\x00\x00\x00\x00", b"\0"]
TOKENS += [
    b"99999999999",
    b"1e999",
    b"[" * 900,
    b"{",
    b"&a ",
    b"*a",
    b"!!",
    b'"',
    b"\n",
    b",",
    b": ",
]
pieces = st.one_of(st.binary(max_size=4), st.sampled_from(TOKENS))
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), pieces), min_size=1, max_size=4)
values = st.recursive(
    st.sampled_from([None, True, -1, 0, 1, 2**40, 10**30, 0.5, "", "x", {"$array": "0.npy"}]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


def mangled(data, edits):
    for where, cut, piece in edits:
        at = int(where * len(data))
        data = data[:at] + piece + data[at + cut :]
    return data


def rezipped(path, change):
    """With right checksums, so that the damage reaches what reads the members."""
    out = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(out, "w") as new:
        for index, name in enumerate(old.namelist()):
            new.writestr(name, change(index, name, old.read(name)))
    return out.getvalue()


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    agent, folder = frames_agent(), tmp_path_factory.mktemp("fuzz")
    agent.load_checkpoint(V1 / "agent_checkpoint.npz")
    agent.save_checkpoint(folder / "checkpoint")
    weights = (V1 / "agent.pdparams").read_bytes()
    (folder / "weights").write_bytes(weights[: weights.rindex(b"\nparl_dqn")])  # as PARL's are
    found = {
        "checkpoint 1": (V1 / "agent_checkpoint.npz", agent.load_checkpoint),
        "checkpoint 2": (folder / "checkpoint", agent.load_checkpoint),
        "archive of weights": (V1 / "run/best.npz", agent.restore),
        "weights": (folder / "weights", agent.restore),
        "settings": (V1 / "run/settings.yaml", read_settings),
        "metrics": (V1 / "run/metrics.csv", read_metrics),
    }

    def check(name, change):
        path, read = found[name]
        (folder / "mangled").write_bytes(change(path))
        tracemalloc.start()
        try:
            read(folder / "mangled")
        except InputError as error:
            assert "\n" not in str(error)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < MOST_BYTES

    return check


ARCHIVES = ["checkpoint 1", "checkpoint 2", "archive of weights"]
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", ["checkpoint 2", "weights", "settings", "metrics"])
@fuzz
@given(edits=edits)
@example(edits=[(0.0, 0, b"\n")])
def test_any_bytes(readers, name, edits):
    readers(name, lambda path: mangled(path.read_bytes(), edits))


@pytest.mark.parametrize("name", ARCHIVES)
@fuzz
@given(member=st.integers(0, 40), edits=edits)
@example(member=0, edits=[(0.3, 1, b"99999999999")])
def test_any_bytes_in_an_arrays_header(readers, name, member, edits):
    def change(index, _, data):
        return mangled(data[:128], edits) + data[128:] if index == member else data

    readers(name, lambda path: rezipped(path, change))


@pytest.mark.parametrize("name", ARCHIVES)
@fuzz
@given(way=st.lists(st.integers(0, 30), min_size=1, max_size=6), value=values)
@example(way=[0, 0, 0], value=[{"$array": "0.npy"}])
def test_any_value_in_the_manifest(readers, name, way, value):
    def change(_, member, data):
        if member != "manifest.json":
            return data
        manifest = json.loads(data)
        parent, key = manifest, "state"
        for turn in way:
            if isinstance(inner := parent[key], dict | list) and inner:
                parent, key = (
                    inner,
                    [*(inner if isinstance(inner, dict) else range(len(inner)))][turn % len(inner)],
                )
        parent[key] = value
        return json.dumps(manifest)

    readers(name, lambda path: rezipped(path, change))
