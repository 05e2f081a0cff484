"""Every module here is a suite: it has `run() -> list[Target]` and is found by its file name."""
