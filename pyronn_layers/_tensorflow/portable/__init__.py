"""This package builds the operators from standard TensorFlow ops, and has the switch for them."""

from .operators import apply as apply
from .switch import is_active as is_active
from .switch import portable

__all__ = ["portable"]
