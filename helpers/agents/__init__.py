"""Models, tools, the tool loop and reflection."""
