"""Results, as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """A titled table of results, which prints as Markdown."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    def with_ratio(self, dividend: str, divisor: str) -> "Table":
        """Returns the table with one more column, which divides one of its columns by another."""
        above, below = self.columns.index(dividend), self.columns.index(divisor)
        rows: list[list[str | float]] = [[*row, float(row[above]) / float(row[below])] for row in self.rows]
        return Table(self.title, [*self.columns, f"{dividend} / {divisor}"], rows)

    def __str__(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *([_cell(value) for value in row] for row in self.rows)]
        return f"### {self.title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int) or abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:,.1f}"
    return f"{value:,.2f}"
