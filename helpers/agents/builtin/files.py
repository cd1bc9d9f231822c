"""Where the built-in model's weights come from."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

BASE_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REVISION = "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
BASE_FILES = ("config.json", "tokenizer.json", "model.safetensors")
ADAPTER = Path(__file__).with_name("adapter.safetensors")
BUNDLED = Path(sys.prefix) / "smolvlm"  # where start.py puts an offline bundle's copy


def base_model_folder() -> Path:
    """Download the base model (0.5 GB) unless it is in the Hugging Face cache. Once it is, nothing goes online."""
    if BUNDLED.is_dir():
        return BUNDLED
    for name in BASE_FILES:
        path = try_to_load_from_cache(BASE_MODEL, name, revision=REVISION)
        if not isinstance(path, str):
            try:
                path = hf_hub_download(BASE_MODEL, name, revision=REVISION)
            except Exception as error:
                raise ConnectionError(
                    "The built-in model could not be downloaded. "
                    "Check that huggingface.co is reachable and 1 GB of disk is free, then try again."
                ) from error
    return Path(str(path)).parent
