"""These iterative reconstructions take any geometry. A is `project`, and A' is `backproject`."""

from .conjugate_gradients import cgls
from .norm import operator_norm
from .simultaneous import sirt
from .total_variation import tv_reconstruct

__all__ = ["cgls", "operator_norm", "sirt", "tv_reconstruct"]
