"""Processes and Python environments: how to start, name and find them."""
