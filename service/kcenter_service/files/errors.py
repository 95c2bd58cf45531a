"""The errors that reading a file raises, and the count of bad rows that were skipped."""

from collections.abc import Callable, Mapping, Sequence
from string import Formatter

from kcenter.arrays import Ints
from kcenter_service.config.flags import as_flag

NAME_THE_POSITION = "name the position's columns with {coords}, or leave it out with {ignore}"


class FileError(ValueError):
    """The file cannot be read without guessing. Show the message: it says where and what to do.

    The `advice` names options as `{ignore}`, or with a value as `{times:epoch}`, so that each
    interface can spell them its own way. Text from the file belongs in the `problem`, or in the
    `guess`: the options, with their values, that would probably work. Where only the user can
    know which of several is right, they are the `choices`.
    """

    def __init__(
        self,
        problem: str,
        advice: str = "",
        guess: Mapping[str, str] = {},
        choices: Sequence[Mapping[str, str]] = (),
    ) -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice
        self.guess = guess
        self.choices = choices

    def advises(self, option: str) -> bool:
        return any(name == option for _, name, _, _ in Formatter().parse(self.advice))

    def message(self, spell: Callable[[str, str], str]) -> str:
        """`spell` writes an option from its name and its value, which may be empty."""
        advice = "".join(
            text + (spell(name, value or "") if name else "")
            for text, name, value, _ in Formatter().parse(self.advice)
        )
        return f"{self.problem}; {advice}" if advice else self.problem

    def __str__(self) -> str:
        return self.message(as_flag)


class BadRows(FileError):
    """Some rows cannot be read, though the others can. The message is about the first."""

    def __init__(self, rows: Ints | list[int], problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.rows = rows


class Skipped:
    """Counts the bad rows that are left out. If the user does not allow that, the first is raised.

    Each check finds its own kind of bad row, so they are not found in the file's order. A reader
    therefore calls `note` for all those of a block, and only then `raise_first`.
    """

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self.count = 0
        self.example = ""  # what is wrong with the first
        self._first: BadRows | None = None

    def add(self, error: BadRows) -> None:
        """For a caller that has no other check to make."""
        self.note(error)
        self.raise_first()

    def note(self, error: BadRows) -> None:
        self.count += len(error.rows)
        if not self.example or (self._first and min(error.rows) < min(self._first.rows)):
            self._first = error
            self.example = error.problem

    def raise_first(self) -> None:
        """Does nothing if there is no bad row so far, or if they may be left out."""
        if (first := self._first) and not self.allowed:
            advice = filter(None, [first.advice, "{skip_bad_rows} leaves such rows out"])
            raise BadRows(first.rows, first.problem, "; ".join(advice)) from None
