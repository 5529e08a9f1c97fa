from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """`-m "not ray"` leaves out the tests in this folder."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.ray)
