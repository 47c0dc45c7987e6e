# Checks, and does not time.
name: none
