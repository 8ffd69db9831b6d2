"""The XLA plug-in."""

_loaded = False


def is_loaded() -> bool:
    """Whether the native ops run under XLA."""
    return _loaded
