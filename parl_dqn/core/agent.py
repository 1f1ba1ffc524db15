"""The base class of agents."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike
from parl_dqn.core.model import get_weights, set_weights
from parl_dqn.core.registration import require_registered
from parl_dqn.state.weights_file import read_weights, write_weights


class Agent:
    """Stands between an algorithm and an environment. This is PARL's base class.

    Args:
        algorithm: It becomes `self.alg`.
    """

    built_attributes: tuple[str, ...] = ("alg",)

    def __init__(self, algorithm: Any) -> None:
        require_registered(getattr(algorithm, "model", None))
        self.alg = algorithm
        self.training = True

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """Updates the algorithm from a batch."""
        raise NotImplementedError(f"{type(self).__name__} does not define learn")

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """The best action for an observation."""
        raise NotImplementedError(f"{type(self).__name__} does not define predict")

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """An action for an observation, with exploration."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample")

    def get_weights(self) -> Any:
        """The weights of the algorithm's model."""
        return self.alg.get_weights()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Loads weights into the algorithm's model.

        Args:
            weights: What `get_weights` gave.
        """
        self.alg.set_weights(weights)

    def save(self, save_path: PathLike, model: paddle.nn.Layer | None = None) -> None:
        """Writes weights, in a file that PARL and `paddle.load` also open.

        Args:
            save_path: The file.
            model: By default, the algorithm's.
        """
        model = self.alg.model if model is None else model
        require_registered(model)
        write_weights(save_path, get_weights(model))

    def restore(self, save_path: PathLike, model: paddle.nn.Layer | None = None) -> None:
        """Reads weights. No code in the file is run.

        Args:
            save_path: A file from `save`, from PARL or from a run folder.
            model: By default, the algorithm's.
        """
        weights = read_weights(save_path)
        try:
            set_weights(self.alg.model if model is None else model, weights)
        except InputError as error:
            raise InputError(f"{save_path}: {error}") from None

    def save_inference_model(
        self,
        save_path: PathLike,
        input_shape_list: Sequence[Sequence[int | None]],
        input_dtype_list: Sequence[str],
        model: paddle.nn.Layer | None = None,
    ) -> None:
        """Writes the bare network for Paddle Inference.

        Args:
            save_path: The files' common prefix.
            input_shape_list: Each input's shape, with None for the batch size.
            input_dtype_list: Each input's dtype, such as "float32".
            model: By default, the algorithm's.
        """
        if len(input_shape_list) != len(input_dtype_list):
            raise InputError("input_shape_list and input_dtype_list must have the same length")
        inputs = [
            paddle.static.InputSpec(list(shape), dtype)
            for shape, dtype in zip(input_shape_list, input_dtype_list)
        ]
        # to_static rewrites the layer that it is given, so the one in training is kept from it.
        frozen = copy.deepcopy(self.alg.model if model is None else model)
        frozen.eval()
        paddle.jit.save(paddle.jit.to_static(frozen, inputs, full_graph=True), str(save_path))

    def train(self) -> None:
        """Switches dropout and batch norm to training mode. The training loop is `fit`."""
        self.alg.model.train()
        self.training = True

    def eval(self) -> None:
        """Switches dropout and batch norm to evaluation mode."""
        self.alg.model.eval()
        self.training = False
