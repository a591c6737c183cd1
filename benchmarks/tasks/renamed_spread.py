"""mpe2's simple_spread, from its own file, under a module name that Covey cannot know."""

import runpy
from typing import Any

from mpe2.simple_spread import simple_spread

_COPY = runpy.run_path(simple_spread.__file__, run_name=__name__ + "_copy")


def parallel_env(**arguments: Any) -> Any:
    return _COPY["parallel_env"](**arguments)
