"""These functions report on one framework each, and yield its problems and devices to check."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .report import Problem, show

CPU_ONLY = "PYRONN_LAYERS_CPU_ONLY"
NOT_CHECKED = "not checked: the ops do not run on it"


class Device(NamedTuple):
    name: str
    is_cpu: bool
    front: Any
    tensor: Callable[[Any], Any]
    numpy: Callable[[Any], Any]
    gradient: Callable[[Any, Any, Any], Any] | None = None  # (function, argument, upstream)
    scope: Callable[[], Any] = contextlib.nullcontext


def numpy() -> Iterator[Device | Problem]:
    import numpy as np

    import pyronn_layers.numpy as front

    yield Device("NumPy", True, front, np.asarray, np.asarray)


def tensorflow() -> Iterator[Device | Problem]:
    import tensorflow as tf

    import pyronn_layers as front
    from pyronn_layers._tensorflow import gpu, xla

    show("GPU", gpu.status())
    gpus = tf.config.list_physical_devices("GPU")
    show("GPUs found", ", ".join(_describe_gpu(tf, card) for card in gpus) or "none, by TensorFlow")
    show("XLA plug-in", xla.status())
    if not xla.is_loaded():
        show("", "Our layers keep Keras off XLA. Your own layers and functions fail under it with:")
        show("", f'"{xla.XLA_ERROR}"')
        show("", f"Then {', or '.join(xla.remedies())}.")
    by_choice = os.environ.get(CPU_ONLY, "") not in ("", "0")
    if gpus and tf.test.is_built_with_cuda() and not (gpu.is_registered() or by_choice):
        yield Problem(
            f"TensorFlow has a GPU, which the ops cannot use. {gpu.status()}",
            f"Install a release wheel, or build with nvcc on PATH, or set {CPU_ONLY}=1.",
        )

    def gradient(function: Any, argument: Any, upstream: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(argument)
            result = function(argument)
        return tape.gradient(result, argument, upstream)

    for device in tf.config.list_logical_devices():
        name, is_cpu = device.name.removeprefix("/device:"), device.device_type == "CPU"
        if is_cpu or (device.device_type == "GPU" and gpu.is_registered()):
            scope = functools.partial(tf.device, device.name)
            yield Device(name, is_cpu, front, tf.constant, lambda x: x.numpy(), gradient, scope)
        else:
            show(name, NOT_CHECKED)


def _describe_gpu(tf: Any, gpu: Any) -> str:
    details = tf.config.experimental.get_device_details(gpu)
    capability = "".join(map(str, details.get("compute_capability", ())))
    return details.get("device_name", gpu.name) + (f" (sm_{capability})" if capability else "")


def torch() -> Iterator[Device | Problem]:
    import torch

    import pyronn_layers.torch as front

    def gradient(function: Any, argument: Any, upstream: Any) -> Any:
        return torch.autograd.grad(function(argument.requires_grad_()), argument, upstream)[0]

    for device in ("cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))):
        name, is_cpu = f"PyTorch {device}", device == "cpu"
        if not is_cpu:
            show(name, NOT_CHECKED if torch.version.hip else torch.cuda.get_device_name(device))
        if is_cpu or not torch.version.hip:
            tensor = functools.partial(torch.tensor, device=device)
            yield Device(name, is_cpu, front, tensor, lambda x: x.numpy(force=True), gradient)


def jax() -> Iterator[Device | Problem]:
    import jax

    import pyronn_layers.jax as front

    def gradient(function: Any, argument: Any, upstream: Any) -> Any:
        return jax.vjp(function, argument)[1](upstream)[0]

    for device in dict.fromkeys([*jax.local_devices(backend="cpu"), *jax.local_devices()]):
        name, is_cpu = f"JAX {device.platform}:{device.id}", device.platform == "cpu"
        is_cuda = "cuda" in device.client.platform_version.lower()
        if not is_cpu:
            show(name, device.device_kind if is_cuda else NOT_CHECKED)
        if is_cpu or is_cuda:
            tensor = functools.partial(jax.device_put, device=device)
            yield Device(name, is_cpu, front, tensor, jax.device_get, gradient)
