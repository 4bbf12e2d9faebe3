"""The one failure that the command reports without a traceback."""


class BenchError(Exception):
    """A check failed, or something that the benchmark needs is missing."""
