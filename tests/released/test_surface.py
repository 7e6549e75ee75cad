"""A program written against a release keeps working. surface-1.txt is that of commit 5f45d5f. Change no old list."""

from types import SimpleNamespace

import pytest

from tests.released.surface import surface
from tests.support import FIXTURES
from vidcap.server.routes import create_app

# What was required and is now optional, which breaks no program.
_RELAXED = {
    "function search requires ['query']": "function search requires []",
    "parameter search query at 0": "parameter search query='' at 0",
    "required vidcap search ['ARGUMENT']": "required vidcap search []",
}


@pytest.mark.parametrize("released", sorted(FIXTURES.glob("surface-*.txt")), ids=lambda path: path.stem)
def test_all_that_was_released_is_still_there(released):
    today = set(surface(create_app(SimpleNamespace()).openapi()))
    assert [line for line in released.read_text().splitlines() if _RELAXED.get(line, line) not in today] == []
