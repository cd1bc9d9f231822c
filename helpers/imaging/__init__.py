"""Reading, normalizing, segmenting and measuring X-rays. Nothing here talks to a language model."""

from pathlib import Path

SHIPPED_WEIGHTS = Path(__file__).with_name("unet.safetensors")
