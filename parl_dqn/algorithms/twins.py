"""The built-in hooks again, from array to array. Each is used until its hook is overridden."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.stock import is_own_stock
from parl_dqn.algorithms.batch import Arrays
from parl_dqn.algorithms.checks import require_samples, require_shape, with_atoms
from parl_dqn.algorithms.ops import LOSSES
from parl_dqn.fused import distribution_kernels, td_kernels
from parl_dqn.fused.engine import Engine

Twin = Callable[..., Any]
_NO_MASK = np.zeros((0, 0), bool)


def twin_of(alg: Any, hook: Any) -> Twin | None:
    return _TWINS[hook.__func__.__qualname__] if is_own_stock(alg, hook) else None


# q_values: (alg, out) to [B, A].


def plain_q(alg: Any, out: np.ndarray) -> np.ndarray:
    if out.ndim != 2:
        require_shape("q_values", out, len(out), None)
    return out


def _categorical_q(alg: Any, out: np.ndarray) -> np.ndarray:
    chances = _softmax(with_atoms(alg, out).reshape(-1, out.shape[-1]))
    return (chances @ _support(alg.v_min, alg.v_max, out.shape[2])).reshape(out.shape[:2])


def _quantile_q(alg: Any, out: np.ndarray) -> np.ndarray:
    q = np.empty(with_atoms(alg, out).shape[:2], np.float32)
    distribution_kernels.means(out, q)
    return q


@lru_cache(maxsize=16)
def _support(low: float, high: float, atoms: int) -> np.ndarray:
    return np.linspace(low, high, atoms, dtype=np.float32)


def _softmax(logits: np.ndarray) -> np.ndarray:
    chances = np.empty_like(logits)
    distribution_kernels.below_largest(logits, chances)
    np.exp(chances, chances)  # NumPy's is vectorised, and Numba's is not
    distribution_kernels.normalise(chances)
    return chances


# td_target: (alg, engine, arrays, the twin of q_values) to the target.


def _plain_target(alg: Any, engine: Engine, arrays: Arrays, q_of: Twin) -> np.ndarray:
    next_q = q_of(alg, engine.target.forward(arrays.next_obs))
    chooser = q_of(alg, engine.online.forward(arrays.next_obs)) if alg.double else next_q
    target = np.empty(len(next_q), np.float32)
    td_kernels.target(next_q, chooser, _mask(arrays), arrays.reward, arrays.discount, target)
    return target


def _munchausen_target(alg: Any, engine: Engine, arrays: Arrays, q_of: Twin) -> np.ndarray:
    q = q_of(alg, engine.target.forward(arrays.obs)).copy()
    next_q = q_of(alg, engine.target.forward(arrays.next_obs))
    chooser = q_of(alg, engine.online.forward(arrays.next_obs)) if alg.double else next_q
    bonus, value = np.empty((2, len(q)), np.float32)
    td_kernels.log_policy(q, arrays.action, float(alg.temperature), bonus)
    td_kernels.soft_value(next_q, chooser, _mask(arrays), float(alg.temperature), value)
    return arrays.reward + alg.alpha * np.maximum(bonus, alg.floor) + arrays.discount * value


def _categorical_target(alg: Any, engine: Engine, arrays: Arrays, q_of: Twin) -> np.ndarray:
    chances = _softmax(_next_atoms(alg, engine, arrays, q_of))
    target, ends = np.zeros_like(chances), (float(alg.v_min), float(alg.v_max))
    distribution_kernels.project(chances, arrays.reward, arrays.discount, *ends, target)
    return target


def _quantile_target(alg: Any, engine: Engine, arrays: Arrays, q_of: Twin) -> np.ndarray:
    next_atoms = _next_atoms(alg, engine, arrays, q_of)
    return arrays.reward[:, None] + arrays.discount[:, None] * next_atoms


def _next_atoms(alg: Any, engine: Engine, arrays: Arrays, q_of: Twin) -> np.ndarray:
    out = with_atoms(alg, engine.target.forward(arrays.next_obs))
    chooser = q_of(alg, engine.online.forward(arrays.next_obs) if alg.double else out)
    if arrays.next_mask is not None:
        chooser = np.where(arrays.next_mask, chooser, -np.inf)
    return out[np.arange(len(out)), chooser.argmax(axis=1)]


def _mask(arrays: Arrays) -> np.ndarray:
    return _NO_MASK if arrays.next_mask is None else np.ascontiguousarray(arrays.next_mask)


# td_loss: (alg, out, arrays, target, gradient, priority) to the weighted mean loss. The last two
# are filled in. The kernels check no bounds, so the shapes are checked here.


def plain_loss(
    alg: Any, out: np.ndarray, arrays: Arrays, target: np.ndarray, *results: np.ndarray
) -> float:
    if target.shape != (len(out),):
        require_shape("td_target", target, len(out))
    huber = alg.loss == "huber" or one_of("loss", alg.loss, LOSSES) != "mse"
    return td_kernels.loss(out, arrays.action, target, arrays.weight, huber, *results)


def _categorical_loss(
    alg: Any, out: np.ndarray, arrays: Arrays, target: np.ndarray, *results: np.ndarray
) -> float:
    require_shape("td_target", target, len(out), with_atoms(alg, out).shape[2])
    logits = out[np.arange(len(out)), arrays.action]
    log_target = np.log(np.maximum(target, np.float32(1e-30)))
    return distribution_kernels.cross_entropy(
        logits, _softmax(logits), arrays.action, target, log_target, arrays.weight, *results
    )


def _quantile_loss(
    alg: Any, out: np.ndarray, arrays: Arrays, target: np.ndarray, *results: np.ndarray
) -> float:
    atoms = with_atoms(alg, out).shape[2]
    require_samples(target, len(out))
    fractions = np.ascontiguousarray(alg.fractions(atoms), np.float32)
    if fractions.shape != (atoms,):
        raise InputError(f"fractions returned shape {list(fractions.shape)}, not [{atoms}]")
    return distribution_kernels.quantile_loss(
        out, arrays.action, target, fractions, float(alg.kappa), arrays.weight, *results
    )


_TWINS: dict[str, Twin] = {
    "DQN.q_values": plain_q,
    "DQN.td_target": _plain_target,
    "DQN.td_loss": plain_loss,
    "C51.q_values": _categorical_q,
    "C51.td_target": _categorical_target,
    "C51.td_loss": _categorical_loss,
    "QRDQN.q_values": _quantile_q,
    "QRDQN.td_target": _quantile_target,
    "QRDQN.td_loss": _quantile_loss,
    "MunchausenDQN.td_target": _munchausen_target,
}
