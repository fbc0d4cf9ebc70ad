"""The account of a conversion: every row that was read is kept, or counted under the reason that it was not."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Dropped:
    """Rows left out for one reason, and where the first few are."""

    reason: str
    count: int
    where: str


@dataclass
class FileAccount:
    """What became of one file's rows."""

    file: str
    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    dropped: list[Dropped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        columns = ", ".join(f"{role} = {name}" for role, name in self.columns.items())
        return "\n".join(
            [
                f"Read {counted(self.rows, 'row')} from {self.file} ({columns})",
                *(f"  Dropped {counted(drop.count, 'row')}: {drop.reason} ({drop.where})" for drop in self.dropped),
                *(f"  {note}" for note in self.notes),
            ]
        )


@dataclass(frozen=True)
class Summary:
    """The result of `convert`; `str()` gives the printed account."""

    folder: Path
    events: FileAccount
    items_file: FileAccount | None
    interactions: int
    users: int
    items: int
    new_items: int
    """Those that only the items file has. They are not among `items`."""
    categories: int
    baskets: int
    """Orders or, for events with none, distinct pairs of user and time."""
    notes: list[str]

    def __str__(self) -> str:
        kept = f"Kept {counted(self.interactions, 'interaction')} of {counted(self.users, 'user')}"
        categories = f", in {counted(self.categories, 'category', 'categories')}" if self.categories else ""
        new = f"Also kept {counted(self.new_items, 'new item')}, listed with no event, to be recommended too."
        return "\n".join(
            [
                *(str(account) for account in (self.events, self.items_file) if account),
                f"{kept} and {counted(self.items, 'item')}{categories}",
                *(f"  {note}" for note in [new] * bool(self.new_items) + self.notes),
                f"Wrote {self.folder}",
            ]
        )


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
