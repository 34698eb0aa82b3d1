"""`make test` spreads the runtimes over the tests. The combinations that it leaves out are for `make bench`."""
import pytest


def rest(*cases):
    """Parameters that `make test` leaves out."""
    return [pytest.param(*case if isinstance(case, tuple) else [case], marks=pytest.mark.matrix) for case in cases]


def spread(cases, *chosen):
    """All the cases as parameters, of which `make test` runs the chosen ones."""
    cases = list(cases)
    assert all(case in cases for case in chosen)
    return [*chosen, *rest(*(case for case in cases if case not in chosen))]
