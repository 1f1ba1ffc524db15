"""From settings to a ready agent."""

import warnings
from typing import Any, TypeVar

import gymnasium
import paddle

from parl_dqn import algorithms
from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike
from parl_dqn.agents.compatibility import encoder_for, storage_for
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.exploration import EpsilonGreedy
from parl_dqn.agents.global_random import globals_untouched, seed_globals
from parl_dqn.algorithms.chance import is_noisy
from parl_dqn.algorithms.distributional import Distributional
from parl_dqn.env.make import as_env, is_atari, spaces_of, wrapper_attribute
from parl_dqn.env.spaces import ObservationEncoder, discrete_actions, is_image
from parl_dqn.fused.threads import set_num_threads
from parl_dqn.memory import Proportional, RankBased, ReplayMemory, Uniform
from parl_dqn.models import CNN, MLP, Dueling
from parl_dqn.models.cnn import NATURE_CONVS
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.environments import single_env, training_env, with_history
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import ALGORITHMS, Settings, validate
from parl_dqn.settings.user_classes import construct, find_class, like

AnyAgent = TypeVar("AnyAgent", bound=DQNAgent)

_SAMPLERS = {"uniform": Uniform, "proportional": Proportional, "rank": RankBased}
_LIGHT_MEMORY_SIZE = 10_000


def make_agent(env: Any, **settings: Any) -> DQNAgent:
    """A seeded agent for an id or an environment: the id's preset, then `settings`.

    It also seeds the global streams of Paddle, NumPy and Python. `agent.settings` is the result.
    """
    if isinstance(env, str):
        return build_agent(resolve({**settings, "env": env}))
    env, given = as_env(env), validate(settings)
    if given.env_args or given.num_envs not in (1, getattr(env, "num_envs", 1)):
        raise InputError("env_args and num_envs need an id, to make environments from")
    if given.actors:
        raise InputError(
            "actors need an id, to make environments from; give yours one with gymnasium.register"
        )
    env_id = getattr(getattr(env, "spec", None), "id", None)
    if env_id and is_atari(env_id) and not wrapper_attribute(env, "stack_size"):
        raise InputError(f"pass the id {env_id!r}, not the bare game, to get it preprocessed")
    # The environment is taken as it is, so a preset's history does not apply.
    resolved = resolve({**settings, "env": env_id, "history": given.history})
    return build_agent(resolved, with_history(env, given.history))


def load_agent(run_dir: PathLike, weights: str = "best", **settings: Any) -> DQNAgent:
    """A run's "best" or "last" policy, on the CPU and with a small, empty memory.

    `settings` go on top of the run's own. To go on training, resume the run instead.
    """
    folder = RunFolder(run_dir)
    stored, path = folder.read_settings(), folder.weights_file(weights)
    agent = light_agent(stored, **settings)
    agent.restore(path)
    return agent


def light_agent(settings: Settings, /, **changes: Any) -> DQNAgent:
    """One that any machine can build: on the CPU, with one environment and a small memory."""
    light = {"device": "cpu", "memory_size": min(settings.memory_size, _LIGHT_MEMORY_SIZE)}
    alone = {"num_envs": 1, "actors": 0, "ray_address": None}
    with globals_untouched():
        return build_agent(validate({**dict(settings), **light, **alone, **changes}))


def build_agent(settings: Settings, env: Any = None) -> DQNAgent:
    if settings.actors:
        import_extra("ray", "ray")
        from parl_dqn.distributed.learner import SHARED_WINDOW, Learner

        return assemble(Learner, settings, single_env(settings), SHARED_WINDOW)
    if settings.ray_address is not None:
        raise InputError("ray_address is where actors run, so it needs actors, as in --actors 8")
    return assemble(DQNAgent, settings, env)


def assemble(
    agent_class: type[AnyAgent], settings: Settings, env: Any = None, least_window: int = 0
) -> AnyAgent:
    _select_device(settings.device)
    if settings.threads is not None:
        set_num_threads(settings.threads)
    seed_globals(settings.seed)
    env = training_env(settings) if env is None else env
    observation_space, action_space = spaces_of(env)
    kind = _algorithm_class(settings)
    act_dim = discrete_actions(action_space)[0]
    model = _model(settings, observation_space, act_dim, _head_for(kind, settings))
    algorithm = _algorithm(kind, settings, model)
    encode = encoder_for(model, observation_space)
    memory = ReplayMemory(
        settings.memory_size,
        encode.shape,
        sampler=_sampler(settings, algorithm),
        storage=storage_for(env, encode, settings.n_step, least_window),
        obs_dtype=encode.dtype,
    )
    names = "n_step", "batch_size", "warmup_steps", "learn_every", "updates_per_learn", "seed"
    options = _values(settings, *names, "clip_rewards", "terminal_on_life_loss")
    agent = agent_class(
        algorithm, env, memory=memory, exploration=_exploration(settings), **options
    )
    agent.settings = settings
    return agent


def _values(settings: Settings, *names: str) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in names}


def _select_device(device: str) -> None:
    if device != "cpu":
        if not paddle.device.is_compiled_with_cuda():
            raise InputError(
                f"device {device}: this Paddle has no GPU support (paddlepaddle-gpu has)"
            )
        if (count := paddle.device.cuda.device_count()) <= int(device.partition(":")[2] or 0):
            raise InputError(f"device {device}: Paddle sees {count} GPUs")
    paddle.set_device(device)


def _model(settings: Settings, space: gymnasium.Space, act_dim: int, head: dict[str, Any]) -> Any:
    sizes = {k: v for k, v in _values(settings, "hidden", "convs").items() if v is not None}
    if settings.model == "cnn" or (settings.model == "auto" and is_image(space)):
        kind: type = CNN
    else:
        kind = MLP if settings.model in ("auto", "mlp") else find_class("model", settings.model)
    form = "image" if issubclass(kind, CNN) else "vector" if issubclass(kind, MLP) else "own"
    encode = ObservationEncoder(space, form)
    if form == "image":
        data_format = settings.model_args.get("data_format", encode.guess_data_format())
        side = min(encode.shape[1:] if data_format == "NCHW" else encode.shape[:2])
        sizes = {**_cnn_for(side), "data_format": data_format, **sizes}
    obs_dim = encode.shape[0] if len(encode.shape) == 1 else encode.shape
    model = construct(kind, (obs_dim, act_dim), {**sizes, **head}, settings.model_args)
    if settings.noisy and not is_noisy(model):
        raise InputError(
            f"noisy is set, but {kind.__name__} has no noisy layer; build it with NoisyLinear"
        )
    return Dueling(model) if settings.dueling else model


def _cnn_for(side: int) -> dict[str, Any]:
    """Layers that suit images whose shorter side has that many pixels."""
    if side >= 64:
        return {"convs": NATURE_CONVS, "hidden": (512,)}
    if side >= 20:
        return {"convs": ((16, 4, 2), (32, 4, 2)), "hidden": (256,)}
    return {"convs": ((16, min(3, side), 1),), "hidden": (128,)}


def _algorithm_class(settings: Settings) -> type:
    if settings.algo in ALGORITHMS:
        return getattr(algorithms, ALGORITHMS[settings.algo])
    return find_class("algo", settings.algo)


def _head_for(kind: type, settings: Settings) -> dict[str, Any]:
    """The model's keywords for the output that an algorithm of this class reads."""
    head: dict[str, Any] = {"noisy": True} if settings.noisy else {}
    for name in ("atoms", "cosines"):
        if issubclass(kind, algorithms.DQN) and (size := getattr(kind, name)) is not None:
            head[name] = like(size, name, settings.algo_args.get(name, size))
        elif issubclass(kind, algorithms.DQN) and name in settings.algo_args:
            raise InputError(f"{kind.__name__} has no head with {name}, so it takes no {name}")
    return head


def _value_range(settings: Settings) -> dict[str, float]:
    ends = {k: v for k, v in _values(settings, "v_min", "v_max").items() if v is not None}
    if not ends and not {"v_min", "v_max"} & set(settings.algo_args):
        warnings.warn(
            "C51 does not know this environment's returns, and cannot tell those beyond its "
            "default range (-10 to 10) apart; set v_min and v_max",
            stacklevel=2,
        )
    return ends


def _algorithm(kind: type, settings: Settings, model: Any) -> Any:
    names = "gamma", "lr", "loss", "optimizer", "max_grad_norm", "sync_every", "tau", "backend"
    offered = _values(settings, *names)
    if issubclass(kind, Distributional):
        del offered["loss"]
    if issubclass(kind, algorithms.C51):
        offered.update(_value_range(settings))
    if settings.double is not None:
        offered["double"] = settings.double
    if settings.lr_end is not None:
        steps = settings.lr_decay_steps or settings.steps
        updates = max(1, steps * settings.updates_per_learn // settings.learn_every)
        offered.update(lr_end=settings.lr_end, lr_decay_updates=updates)
    algorithm = construct(kind, (model,), offered, settings.algo_args)
    for name in ("gamma", "sync_every", "tau"):  # the agent reads these from any algorithm
        if not hasattr(algorithm, name):
            setattr(algorithm, name, offered[name])
    return algorithm


def _sampler(settings: Settings, algorithm: Any) -> Any:
    choice = settings.replay
    if choice == "auto":
        choice = "proportional" if getattr(algorithm, "prioritized", False) else "uniform"
    kind = _SAMPLERS.get(choice) or find_class("replay", choice)
    return construct(kind, (), {}, settings.replay_args)


def _exploration(settings: Settings) -> Any:
    own = settings.exploration != "epsilon"
    kind = find_class("exploration", settings.exploration) if own else EpsilonGreedy
    offered = {n: getattr(settings, f"epsilon_{n}") for n in ("start", "end", "decay_steps")}
    return construct(kind, (), offered, settings.exploration_args)
