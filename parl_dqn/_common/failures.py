"""An error in another process, on its way back."""

import traceback
from dataclasses import dataclass, field

from parl_dqn._common.errors import InputError
from parl_dqn._common.secrets import without_secrets


@dataclass(frozen=True)
class Failure:
    """In place of a result. It holds text, since not every exception survives pickling."""

    cause: str
    bad_input: bool = False
    details: str = field(default="", compare=False)


def failure_of(error: BaseException) -> Failure:
    bad_input, text = isinstance(error, InputError), " ".join(without_secrets(str(error)).split())
    details = without_secrets("".join(traceback.format_exception(error)))
    return Failure(text if bad_input else f"{type(error).__name__}: {text}", bad_input, details)
