"""The built-in model: SmolVLM-256M with our adapter, served on loopback in the OpenAI chat format."""
