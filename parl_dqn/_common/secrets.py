"""Arguments that are never written or printed, told by their names."""

import re
from typing import Any

_ALONE = {"token", "auth", "ak", "sk"}  # `max_token` and `start_token` belong to a task
_ANYWHERE = re.compile(
    r"(^|_)(secret|password|passwd|passphrase|pwd|credentials?|authorization|cookie)(_|$)"
    r"|(^|_)(api|access|private|secret|license|app|auth)_?key(_|$)"
    r"|(^|_)(api|access|auth|bearer|refresh|session|hf|github|tushare|ts)_?token(_|$)"
)


def is_secret(name: Any) -> bool:
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", str(name)).lower()
    return words in _ALONE or bool(_ANYWHERE.search(words))
