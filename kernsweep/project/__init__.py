"""A user's project: its root, its folders, and which files are its own."""
