"""From settings and spaces to a model."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from parl_dqn._common.errors import InputError
from parl_dqn.agents.compatibility import dict_shapes, encoder_for, output_shape, tell_of_parts
from parl_dqn.algorithms.noise import is_noisy
from parl_dqn.env.spaces import ObservationEncoder, declared_scale, is_board, is_image
from parl_dqn.models import CNN, MLP, BoardCNN, Candidates, Dueling, Recurrent
from parl_dqn.models.cnn import NATURE_CONVS
from parl_dqn.models.inputs import pixels_layer
from parl_dqn.models.joined import ImagePart, JoinedCNN
from parl_dqn.models.normalized import Normalized
from parl_dqn.models.own import with_our_head
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.settings.schema import DEFAULTS, PARTS, Settings, names_with, values_of
from parl_dqn.settings.user_classes import construct, find_class

_NAMED = {"auto": MLP, "mlp": MLP, "candidates": Candidates}


def build_model(
    settings: Settings, space: gymnasium.Space, act_dim: int, head: dict[str, Any], normalize: bool
) -> Any:
    """`head` has the keywords for the output that the algorithm reads."""
    model = _network(settings, space, act_dim, head, normalize)
    tell_of_parts(model, space)
    encode, by_rows = encoder_for(model, space), isinstance(model, Candidates)
    lacking: dict[str, Any] = {"noisy": True} if settings.noisy and not is_noisy(model) else {}
    without_atoms = "atoms" in head and not getattr(model, "atoms", None)
    if without_atoms and output_shape(model, encode) == [2, act_dim]:
        lacking.update(head)
    if (stateful := state_size_of(model)) and (lacking or settings.dueling):
        raise InputError(
            f"{type(model).__name__} has a state, so it cannot be given our head for "
            f"{' and '.join(lacking) or 'dueling'}; build that into it, or use a model without a "
            "state and the setting recurrent"
        )
    if lacking:
        model = with_our_head(model, " and ".join(lacking), **lacking)
    model = Dueling(model) if settings.dueling and not by_rows else model
    if settings.recurrent and not stateful:
        model = Recurrent(model, settings.state_size)
    return Normalized(model, _groups(model, encode)) if normalize and not by_rows else model


def _network(
    settings: Settings, space: gymnasium.Space, act_dim: int, head: dict[str, Any], normalize: bool
) -> Any:
    given = values_of(settings, *names_with("owner", "model"))
    sizes = {name: value for name, value in given.items() if value != getattr(DEFAULTS, name)}
    if settings.model not in PARTS["model"] and not settings.layer_norm:
        sizes.pop("layer_norm", None)  # a user's class keeps its own choice
    boards = settings.model == "auto" and settings.boards and not settings.convs
    boards = boards and not {"padding", "pool"} & settings.model_args.keys()
    if settings.model in ("auto", "cnn") and settings.image_parts:
        encode = ObservationEncoder(space, "own")
        if images := encode.images():
            parts = [_image_part(*image, settings.convs, normalize, boards) for image in images]
            offered = {"hidden": (256,), **sizes, **head}
            sizes_and_parts = encode.shape[0], act_dim, parts
            return construct(JoinedCNN, sizes_and_parts, offered, settings.model_args)
    if settings.model == "board" or (boards and is_board(space, settings.history)):
        kind: type = BoardCNN
    elif settings.model == "cnn" or (settings.model == "auto" and is_image(space)):
        kind = CNN
    else:
        kind = _NAMED.get(settings.model) or find_class("model", settings.model)
    if issubclass(kind, Candidates):
        shapes = dict_shapes(kind, space) if isinstance(space, spaces.Dict) else space.shape or ()
        offered = {"layer_norm": True, "dueling": settings.dueling, **sizes, **head}
        return construct(kind, (shapes, act_dim), offered, settings.model_args)
    if getattr(kind, "takes_dict", False):
        given = {**sizes, **head}
        return construct(kind, (dict_shapes(kind, space), act_dim), given, settings.model_args)
    form = (
        "image"
        if issubclass(kind, CNN | BoardCNN)
        else "vector"
        if issubclass(kind, MLP)
        else "own"
    )
    encode = ObservationEncoder(space, form)
    if form == "image":
        data_format = settings.model_args.get("data_format", encode.guess_data_format())
        side = min(encode.shape[1:] if data_format == "NCHW" else encode.shape[:2])
        planes = encode.shape[0 if data_format == "NCHW" else 2]
        board = {"layer_norm": True, "kinds": _kinds_in(space, planes)}
        usual = _cnn_for(side) if issubclass(kind, CNN) else board
        sizes = {**usual, "data_format": data_format, **sizes}
    elif kind is MLP:
        sizes = {"layer_norm": True, **sizes}

    def build(obs_dim: Any) -> Any:
        return construct(kind, (obs_dim, act_dim), {**sizes, **head}, settings.model_args)

    if len(encode.shape) == 1:
        return build(encode.shape[0])
    try:
        return build(encode.shape)
    except InputError:
        raise
    except Exception as by_shape:  # such as a Linear layer that was handed a tuple
        try:
            model = build(math.prod(encode.shape))
        except Exception:
            raise by_shape from None
    ObservationEncoder(space, "vector")  # which refuses pictures
    return model


def _cnn_for(side: int) -> dict[str, Any]:
    """Layers that suit images whose shorter side has that many pixels."""
    if side >= 64:
        return {"convs": NATURE_CONVS, "hidden": (512,)}
    if side >= 20:
        return {"convs": ((16, 4, 2), (32, 4, 2)), "hidden": (256,)}
    return {"convs": ((16, min(3, side), 1),), "hidden": (128,)}


def _kinds_in(board: Any, planes: int) -> int:
    """With many planes, or several from 0 to 1, each kind of thing has its own already."""
    span = float(board.high.max()) - float(board.low.min())
    if planes > 3 or (span <= 1 and (planes > 1 or board.dtype.kind != "f")):
        return 0
    most = 8 if planes == 1 else 5
    return most if board.dtype.kind == "f" else int(min(span, most))


def _image_part(start: int, space: Any, convs: Any, normalized: bool, boards: bool) -> ImagePart:
    axes, kinds = _channels_first(space), 0
    if boards and is_board(space):
        kinds = _kinds_in(space, math.prod(space.shape[axis] for axis in axes[:-2]))
    else:
        convs = convs or _cnn_for(min(space.shape[axis] for axis in axes[-2:]))["convs"]
    scale = 1.0 if normalized else declared_scale(space)
    return ImagePart(start, space.shape, axes, scale, convs, kinds)


def _channels_first(image: Any) -> tuple[int, ...]:
    encode = ObservationEncoder(image, "own" if len(image.shape) == 3 else "image")
    if len(image.shape) == 3 and encode.guess_data_format() == "NHWC":
        return 2, 0, 1
    return encode.axes or tuple(range(len(image.shape)))


def _groups(model: Any, encode: ObservationEncoder) -> np.ndarray:
    """For Normalized: a group for each number or each channel of an image, and none for a code."""
    groups = np.arange(math.prod(encode.shape)).reshape(encode.shape)
    if (pixels := pixels_layer(model)) is not None:
        _by_channel(groups, (0, 1, 2) if pixels.data_format == "NCHW" else (2, 0, 1))
    elif len(encode.shape) > 2 and is_image(encode.space):
        _by_channel(groups, _channels_first(encode.space))
    for _, start, leaf in encode.parts():
        part = groups[start : start + spaces.flatdim(leaf)]
        if is_image(leaf):
            _by_channel(part.reshape(leaf.shape), _channels_first(leaf))
        elif not isinstance(leaf, spaces.Box):
            part[:] = -1
    return groups


def _by_channel(groups: np.ndarray, axes: tuple[int, ...]) -> None:
    channels = groups.transpose(axes)
    channels[...] = channels[..., :1, :1].copy()
