"""The one error that reading a file raises."""

from collections.abc import Callable
from string import Formatter

from kcenter_service.config.flags import as_flag

NAME_THE_POSITION = "name the position's columns with {coords}, or leave it out with {ignore}"


class FileError(ValueError):
    """The file cannot be read without guessing. Show the message: it says where and what to do.

    The `advice` names options as `{ignore}`, or with a value as `{times:epoch}`, so that each
    interface can spell them its own way. Text from the file belongs in the `problem`.
    """

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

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
