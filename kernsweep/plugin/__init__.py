"""Kernel plugins: the base class, and how they are declared, found and judged."""
