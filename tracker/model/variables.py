"""`${NAME}` in a setting, which keeps a secret out of the file."""

import re
from collections.abc import Callable
from urllib.parse import quote

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_BEFORE_PASSWORD = re.compile(r"://[^/:@]*:$")


def expand(text: str, value_of: Callable[[str], str]) -> str:
    """`$${NAME}` stays as the text `${NAME}`."""

    def fill(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        # An @ or / in a password would otherwise end that part of the URL.
        is_password = text.startswith("@", match.end()) and _BEFORE_PASSWORD.search(text, 0, match.start())
        return quote(value_of(name), safe="") if is_password else value_of(name)

    return VARIABLE.sub(fill, text)
