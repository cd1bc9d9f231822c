"""Generated conversations that the built-in model's adapter is trained on."""
