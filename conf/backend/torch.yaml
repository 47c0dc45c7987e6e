# The plugin's own torch backend, or else its reference.
name: torch
