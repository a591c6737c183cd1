"""Holds an exported file to its snapshot, step by step."""

from typing import Any

import numpy as np
import tree

from covey.environments.actions import by_part, in_parts
from covey.environments.conversion import box_scaling, part_of
from covey.errors import UsageError
from covey.exporting.formats import Runner
from covey.exporting.rehearsal import Rehearsal
from covey.exporting.scores import Scores
from covey.runs.signatures import Port, Signature
from covey.specs import ActionSpec
from covey.types import ByGroup, View

# Both are shares of a number's size, or of its scale where that is larger.
_TOLERANCE = 1e-3
_NEAR_TIE = 1e-4

Arrays = dict[Port, np.ndarray]


class Check:
    """The file acts on its own last memory.

    The snapshot then goes on from that too, so that rounding errors cannot add up to a failure.
    """

    def __init__(
        self, rehearsal: Rehearsal, scores: Scores, signature: Signature, runner: Runner
    ) -> None:
        self._rehearsal, self._scores = rehearsal, scores
        self._signature, self._runner = signature, runner
        self._snapshot, self._groups = rehearsal.snapshot, signature.team.groups
        self._carried: ByGroup = {}
        self._actions, self._near_ties, self._largest = 0, 0, 0.0

    def run(self) -> dict[str, Any]:
        """Returns what was compared, or raises `UsageError` at the first difference."""
        episodes = self._rehearsal.play(self._decide)
        if not self._actions:
            seat = self._signature.seat
            raise UsageError(
                f"{f'agent {seat.agent!r}' if seat else 'the team'} never acted in {episodes} "
                "episodes, so the file could not be checked. Try more --episodes."
            )
        return {
            "episodes": episodes,
            "actions": self._actions,
            "near_ties": self._near_ties,
            "largest_difference": self._largest,
        }

    def _decide(self, view: View, memory: ByGroup, noise: ByGroup) -> tuple[ByGroup, ByGroup]:
        signature = self._signature
        actions, later = self._snapshot.given_noise(view, memory, noise)
        later = tree.map_structure(np.array, later)
        self._carried = self._carried or tree.map_structure(np.zeros_like, later)
        expected = self._expected(view, memory, noise, actions, later)
        inputs = signature.feed(view, self._carried, noise)
        batch = len(tree.flatten(view.present)[0])
        # The first time, it is also given batches of other sizes.
        others = [] if self._actions else [np.array([0]), np.arange(2 * batch + 1) % batch]
        for rows in [*others, np.arange(batch)]:
            found = self._outputs({name: x[rows] for name, x in inputs.items()}, len(rows))
            moment = tree.map_structure(
                lambda x, rows=rows: np.asarray(x)[rows], (View(*view[:4]), memory, noise)
            )
            ties = self._compare(found, {x: y[rows] for x, y in expected.items()}, *moment)
        self._near_ties += ties
        acting = {x.group: signature.own(view.present[x.group]) for x in found}
        self._actions += int(sum(x.sum() for x in acting.values()))
        for port in (x for x in found if x.field == "next_memory"):
            compared = acting[port.group]
            ran = compared if signature.seat else slice(None)  # One agent's runs only to act.
            for kept, where in ((self._carried, ran), (later, compared)):
                signature.own(part_of(kept[port.group], port.path))[where] = found[port][where]
        return actions, later

    def _expected(
        self, view: View, memory: ByGroup, noise: ByGroup, actions: ByGroup, later: ByGroup
    ) -> Arrays:
        """Its actions are those of `load_policy`, which scales them in NumPy."""
        parts = {name: iter(in_parts(self._groups[name].action, x)) for name, x in actions.items()}
        probabilities = self._snapshot.given_noise(view, memory, noise, True)[0] if noise else {}

        def value(port: Port) -> np.ndarray:
            if port.field == "probabilities":  # A Q-learner's follow any numbers.
                return probabilities[port.group][..., -port.shape[-1] :]
            if port.field == "next_memory":
                return part_of(later[port.group], port.path)
            return next(parts[port.group])

        return {x: self._signature.own(value(x)) for x in self._signature.outputs}

    def _outputs(self, inputs: dict[str, np.ndarray], batch: int) -> Arrays:
        found = self._runner(inputs)
        for port in self._signature.outputs:
            array, shape = found[port.name], (batch, *port.shape)
            if (array.dtype, array.shape) != (port.dtype, shape):
                raise _failure(port, f"{array.dtype}{[*array.shape]}", f"{port.dtype}{[*shape]}")
        return {port: found[port.name] for port in self._signature.outputs}

    def _compare(
        self, found: Arrays, expected: Arrays, view: View, memory: ByGroup, noise: ByGroup
    ) -> int:
        """Returns in how many rows a choice differs between options that are all but tied.

        Such a row is left out, since its memory and other agents' actions follow from that choice.
        """
        acting = {x: self._signature.own(view.present[x.group]) for x in found}
        gaps = {x: self._gap(x, found[x], expected[x], acting[x]) for x in found}
        tied = np.zeros(len(tree.flatten(view.present)[0]), bool)
        if choices := [x for x in found if _is_choice(x) and gaps[x].any()]:
            scores = self._scores(view, memory, noise)
            for port in choices:
                near = _near_ties(scores[port.group], view.present[port.group].shape)
                differs = gaps[port].reshape(*acting[port].shape, -1).any(axis=-1)
                tied |= (differs & self._signature.own(near)).reshape(len(tied), -1).any(axis=-1)
        for port, gap in gaps.items():
            gap[tied] = 0
            at = np.unravel_index(gap.argmax(), gap.shape)
            if gap[at] > _TOLERANCE:
                raise _failure(port, found[port][at], expected[port][at])
            self._largest = max(self._largest, float(gap[at]))
        return int(tied.sum())

    def _gap(
        self, port: Port, found: np.ndarray, expected: np.ndarray, acting: np.ndarray
    ) -> np.ndarray:
        """Returns how far each element of a port is off, and 0 for agents that are not `acting`."""
        if _is_choice(port):
            gap = (found != expected).astype(float)
        else:
            scale = 1.0
            if port.field == "action":
                own = [x for x in self._signature.outputs if x.group == port.group]
                scale = _scale(self._groups[port.group].action, own.index(port))
            gap = np.abs(found.astype(float) - expected) / np.maximum(np.abs(expected), scale)
        gap[~acting] = 0
        return np.nan_to_num(gap, nan=np.inf)


def _is_choice(port: Port) -> bool:
    return port.field == "action" and np.dtype(port.dtype).kind != "f"


def _scale(spec: ActionSpec, index: int) -> Any:
    """Returns half the range of each element of a part, or 1 where it has none."""
    assert spec.box
    reach = np.abs(box_scaling(spec.box)[1])
    share = by_part(spec, np.where(reach > 0, reach, 1), np.zeros(0))[index]
    return share.reshape(spec.parts[index].shape)


def _near_ties(scores: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Returns bool `[batch, agent]`, for the `[batch, agent, options]` of each choice."""
    near = np.zeros(shape, bool)
    for each in scores:
        best = each.max(axis=-1, keepdims=True)
        near |= (best - each <= _NEAR_TIE * np.maximum(np.abs(best), 1)).sum(axis=-1) > 1
    return near


def _failure(port: Port, found: object, expected: object) -> UsageError:
    return UsageError(
        f"the file failed its check, and was not written: its {port.name} holds {found} where the "
        f"snapshot gives {expected}. The converter changed what an operation of the policy does: "
        "try the other format."
    )
