"""How a group appears in the names of modules, and so in those of stored weights."""

import re


def for_group(kind: str, group: str) -> str:
    """Names a module that serves one group. TensorFlow takes only ASCII, so 猫 becomes U732B."""
    return f"{kind}_" + re.sub(r"\W", lambda x: f"U{ord(x[0]):04X}", group, flags=re.ASCII)
