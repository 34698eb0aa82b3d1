"""Replays a small capture of each runtime. It needs neither root nor .NET."""
import pytest

from harness import builds, profiles

CAPTURES = builds.REPOSITORY / "tests" / "samples" / "captures"


@pytest.mark.parametrize("name", [*builds.ALL, "wall", "alloc", "lines"])
def test_a_capture_gives_the_profile_that_was_made_with_it(name):
    assert profiles.output("report", CAPTURES / f"{name}.gz") == (CAPTURES / f"{name}.folded").read_text()
