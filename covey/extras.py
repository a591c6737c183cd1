"""Says how to install Covey's optional parts."""

import importlib.metadata
import json
import shlex
import sys
import urllib.parse


def install_command(extra: str = "", python: str = sys.executable) -> str:
    """Returns the command that installs Covey from where this copy of it came."""
    words, suffix = [python, "-m", "pip", "install"], f"[{extra}]" if extra else ""
    for distribution in importlib.metadata.distributions(name="covey"):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("url", "").startswith("file://"):
            path = urllib.parse.unquote(origin["url"].removeprefix("file://"))
            editable = ["--editable"] if origin.get("dir_info", {}).get("editable") else []
            return shlex.join([*words, *editable, path + suffix])
    return shlex.join([*words, f".{suffix}"]) + "  # In Covey's checkout."
