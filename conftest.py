"""Applies to the notebooks and to tests/."""

import os

import pytest

# A .env that names a hosted model must not make the test command send scans out, or spend money.
os.environ |= {"XRAYLAB_MODEL": "builtin", "XRAYLAB_CRITIC_MODEL": "builtin"}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """IPython only prints an ExceptionGroup or an unknown magic, so nbval alone would pass such a cell."""
    outcome = yield
    printed = "".join(output.get("text", "") for output in getattr(item, "test_outputs", None) or [])
    if any(sign in printed for sign in ("Exception Group Traceback", "UsageError:")):
        pytest.fail(f"The cell failed:\n{printed}", pytrace=False)
    return outcome
