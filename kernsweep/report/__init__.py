"""Stored rows as people read them. Works without torch or a GPU."""
