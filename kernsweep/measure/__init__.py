"""One point, in this process: build, check, time, check again."""
