"""The private names of Ray that keep it on loopback and away from the clouds' metadata."""

import pkgutil

import ray

from parl_dqn._common.errors import InputError

_TESTED = "2.61"
ON_CLUSTER = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
DASHBOARD = "ray._private.node.Node.start_api_server"
POPEN = "ray._private.services.ConsolePopen"
ADDRESS = "ray._private.services.get_ray_address_from_environment"


def require_known_ray() -> None:
    for name in (ON_CLUSTER, DASHBOARD, POPEN, ADDRESS):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            raise InputError(
                f"Ray {ray.__version__} lacks {name}, so it cannot be started safely; parl_dqn is "
                f"tested with Ray {_TESTED}: pip install 'ray=={_TESTED}.*'"
            ) from None
