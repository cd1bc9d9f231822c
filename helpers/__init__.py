"""What the lessons import. Start reading at imaging/pipeline.py and agents/tools.py."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from helpers.agents.connection import connect
    from helpers.agents.tools import check_void_ratio, inspect_xray, normalize_xray

__all__ = ["check_void_ratio", "connect", "inspect_xray", "normalize_xray"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that measuring a scan loads no language-model library.
    if name not in __all__:
        raise AttributeError(f"module 'helpers' has no attribute {name!r}")
    return getattr(import_module("helpers.agents.connection" if name == "connect" else "helpers.agents.tools"), name)
