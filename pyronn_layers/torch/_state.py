"""This module tells what PyTorch is doing to a call. It has every private name that we import."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch._C import (
    _are_functorch_transforms_active,
    _AutoDispatchBelowAutograd,
    _DisableFuncTorch,
    _has_storage,
    _SetExcludeDispatchKeyGuard,
)
from torch._guards import CompileContext
from torch.autograd import forward_ad
from torch.utils import _pytree
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack

trees = _pytree  # Flattens and rebuilds nested tuples, lists and dictionaries of tensors.
below_autograd = _AutoDispatchBelowAutograd  # Within this context, an op skips its autograd kernel.
unobserved = _disable_current_modes  # Within this context, no dispatch mode sees an op.


@contextlib.contextmanager
def with_autograd() -> Iterator[None]:
    """Let autograd record inside an op's kernel, where the dispatcher may have switched it off."""
    keys = torch.DispatchKey.AutogradFunctionality, torch.DispatchKey.ADInplaceOrView
    with _SetExcludeDispatchKeyGuard(keys[0], False), _SetExcludeDispatchKeyGuard(keys[1], False):
        yield


def example_of(number: int | torch.SymInt) -> int:
    """Return the value that a symbolic integer has in this trace, without fixing it there."""
    return int(number.node.hint if isinstance(number, torch.SymInt) else number)


def is_traced() -> bool:
    """Return whether ops are recorded in a graph, or run on fake tensors, which have no values.

    Other dispatch modes, such as selective checkpointing, only observe an eager call.
    """
    modes = _get_current_dispatch_mode_stack()
    return any(mode.is_infra_mode() for mode in modes) or bool(torch.jit.is_tracing())


def is_compiled() -> bool:
    """Return whether `torch.compile` traces the call. PyTorch 2.6 cannot tell that from export."""
    is_exporting = getattr(torch.compiler, "is_exporting", lambda: True)
    return is_traced() and CompileContext.try_get() is not None and not is_exporting()


def is_observed() -> bool:
    """Return whether a tracer, a dispatch mode or a function of `torch.func` sees each op."""
    return bool(_get_current_dispatch_mode_stack() or torch.jit.is_tracing()) or is_transformed()


def is_transformed() -> bool:
    """Return whether the call runs under a function of `torch.func`."""
    return bool(_are_functorch_transforms_active())


def is_plain(tensor: torch.Tensor) -> bool:
    """Return whether a kernel may read a tensor's memory directly, without the dispatcher."""
    is_base_class = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_base_class and not is_observed() and not tensor.is_neg() and _has_memory(tensor)


def _has_memory(tensor: torch.Tensor) -> bool:
    """Rule out the wrappers by asking, because under Wine an exception from C++ crashes PyTorch."""
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper or not _has_storage(tensor) or torch._is_functional_tensor(tensor):
        return False
    storage = tensor.untyped_storage()
    return storage.device.type != "meta" and bool(storage.data_ptr() or not tensor.numel())


def in_forward_mode() -> bool:
    """Return whether forward-mode differentiation is switched on."""
    return bool(forward_ad._current_level >= 0)


def may_differentiate(tensor: torch.Tensor) -> bool:
    """Return whether reverse or forward mode may record an op on the tensor."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or in_forward_mode()


def may_round_products() -> bool:
    """Return whether a float32 matrix product on the CPU may run in fewer bits, now or later."""
    if is_traced() or torch.is_autocast_enabled("cpu"):
        return True
    if hasattr(torch.backends.mkldnn, "matmul"):  # from PyTorch 2.9 on
        return torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee")
    return bool(torch.get_float32_matmul_precision() != "highest")


def value_of(tensor: torch.Tensor) -> np.ndarray | None:
    """Return a tensor's values on the host, or None if it is traced, transformed or has none."""
    if is_traced() or not _has_memory(tensor):
        return None
    # A transform would wrap the copy. Selective checkpointing would expect it again when it
    # repeats the call, although the core remembers what it has read.
    with _DisableFuncTorch(), unobserved() if is_observed() else contextlib.nullcontext():
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
