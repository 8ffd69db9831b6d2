"""This package splits one scan over several devices or workers."""

from .split import ViewSplit

__all__ = ["ViewSplit"]
