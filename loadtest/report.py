"""Prints tables in Markdown, a row at a time."""


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def thousands(rate: float) -> str:
    return f"{rate / 1000:,.0f}" if rate else "n/a"
