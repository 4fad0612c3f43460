"""What a reader took from a file and what it left, so that no column is dropped in silence."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from turnwatch_core.files.cells import quote_cell

_MAX_NAMES = 40


@dataclass
class FileReport:
    format_name: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # name to field; "" if ignored
    notes: list[str] = field(default_factory=list)  # on what was inferred

    def format_lines(self) -> list[str]:
        read = [
            name if name == target else f"{quote_cell(name)} as {target}"
            for name, target in self.columns.items()
            if target
        ]
        ignored = [quote_cell(name) for name, target in self.columns.items() if not target]
        lines = [f"Read {format_names(read)}." if read else f"Read as {self.format_name}."]
        if ignored:
            lines.append(f"Ignored {format_names(ignored)}.")
        return lines + self.notes


def format_names(names: Iterable[str]) -> str:
    names = list(names)
    omitted = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + omitted
