"""What an agent's id says of its role."""

from __future__ import annotations

import re
import unicodedata

SOLE_AGENT = "agent"


def role_of(agent: str) -> str:
    """Returns "red" for "red_0", "red-0", "red0" and "('red', 0)", and "agent" for "0"."""

    def separates(character: str) -> bool:
        if character.isascii():
            return not character.isalnum() and character != "_"
        return unicodedata.category(character)[0] in "PZ"

    spaced = "".join(" " if separates(x) else x for x in unicodedata.normalize("NFKC", agent))
    return re.sub(r"^[_\d]+|[_\d]+$", "", re.sub(" +", "_", spaced)) or SOLE_AGENT


def made_up_role(agent: object) -> str:
    """Also leaves out a hash or a UUID at the end, as in "car_3fa85f64"."""
    return role_of(re.sub(r"(?i)(^|[\W_])[\da-f][\da-f-]{5,}$", "", str(agent)))
