"""A gridworld's map, as tables that are indexed by cell."""

import numpy as np

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))  # Up, down, left, right, stay.


class GridMap:
    """Reads a drawing with a wall all round. A cell's number is row * width + column.

    In the drawing `#` is a wall, `*` a pit, a digit a start and a letter a treasure.

    Attributes:
        shape: the height and the width.
        starts: int `[agent]`, cells in the order of their digits.
        treasures: int `[treasure]`, cells in the order of their letters.
        pits: int `[pit]`, cells in ascending order.
        is_wall: bool `[cell]`.
        place: int `[cell, 2]`, the row and the column.
        destination: int `[cell, move]`, where each move leads.
        walls: bool `[cell, 4]`, whether a wall is above, below, to the left and to the right.
        pit_at: int `[cell]`, the index of the cell's pit, or `len(pits)` if it has none.
        pits_around: int `[cell, 5]`, `pit_at` of the cell, then of its neighbours as in `walls`.
    """

    def __init__(self, drawing: str) -> None:
        rows = drawing.split()
        self.shape = height, width = len(rows), len(rows[0])
        marks = "".join(rows)
        self.starts = np.array([marks.index(m) for m in sorted(filter(str.isdigit, marks))])
        self.treasures = np.array([marks.index(m) for m in sorted(filter(str.isalpha, marks))])
        self.pits = np.flatnonzero([mark == "*" for mark in marks])

        cells = np.arange(height * width)
        self.place = np.stack(np.divmod(cells, width), axis=-1)
        # Only the outer wall has neighbours off the map, and nobody stands there.
        aimed_at = (cells[:, None] + np.array(MOVES) @ (width, 1)) % len(cells)
        self.is_wall = np.array([mark == "#" for mark in marks])
        blocked = self.is_wall[aimed_at]
        self.destination = np.where(blocked, cells[:, None], aimed_at)
        self.walls = blocked[:, :4]
        self.pit_at = np.full(len(cells), len(self.pits))
        self.pit_at[self.pits] = np.arange(len(self.pits))
        self.pits_around = self.pit_at[np.column_stack([cells, aimed_at[:, :4]])]
