"""What the tests of the readers share."""

import contextlib
import io
import json
import warnings
from pathlib import Path

from tfhydro.cli.main import main

CASES = Path(__file__).parent / "data" / "cases"
ROWS_WITH_TERMS = CASES.parent / "tables" / "no_samples_column.csv"
"""The table of commit 9d1cc95: 24 cells of 14 atoms, with shifts and no corrected values."""


def command(*arguments):
    """A command's exit status, its JSON, and what it wrote to standard error."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*map(str, arguments), "--json"])
    return status, json.loads(out.getvalue() or "null"), err.getvalue()


def with_warnings(function, *arguments, **options):
    """A function's result, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*arguments, **options)
    return result, "\n".join(str(warning.message) for warning in caught)


def mutated(text, random, pieces):
    """The text after a few edits at random places."""
    for _ in range(random.randint(1, 4)):
        start = random.randrange(len(text) + 1)
        new = random.choice(
            [random.choice(pieces), "", text[random.randrange(len(text) + 1) :][:30]]
        )
        text = text[:start] + new + text[start + random.choice([0, 0, 1, 2, 10]) :]
    return text
