"""The layers' base class handles channels, per-item views, precision, weights and configs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from .._core import layers, tensors
from .._core.backend import Backend
from .._core.geometry import Geometry, Scan, geometry_of, scan_of
from . import _variables
from ._framework import FRAMEWORK, current_backend
from ._keras import IS_KERAS_3, keras


class ScanLayer(keras.layers.Layer):  # type: ignore[name-defined]
    """A scan layer maps `[batch, ...]` or `[batch, ..., channels]`, one channel at a time."""

    _TAKES: ClassVar[str]  # "volume", "sinogram" or "filtered"
    _GIVES: ClassVar[str]
    _jit_allowed = True

    def __init__(self, geometry: Geometry, **kwargs: Any) -> None:
        current_backend()
        # Under any other policy Keras would round angles, and variables, to half precision.
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        given = scan_of(geometry).tensors
        changes = {
            name: _variables.without_tensors(name, value)
            for name, value in given.items()
            if not all(map(_variables.is_weight, tensors.leaves(value)))
        }
        frozen = scan_of(geometry).frozen  # The layer stores frozen arguments as numbers.
        changes |= {name: tensors.current_value(changes.get(name, given[name])) for name in frozen}
        self._geometry = geometry.replace(**changes) if changes else geometry
        self._traceable = _traceable(self._geometry)
        # Saved weights go by position in this list. Keras's own order changes with `trainable`.
        self._held: list[Any] = []
        self._thawed: tuple[int, ...] = ()  # These ids' weights train unless the layer is frozen.
        for variable in _variables.variables_in(list(self._scan.tensors.values())):
            self._hold(variable)

    @property
    def geometry(self) -> Geometry:
        """This is the layer's geometry. Its variables, if it has any, are weights of the layer."""
        return self._geometry

    @property
    def _scan(self) -> Scan:
        return scan_of(self._geometry)

    def _compute(self, data: Any, views: Any) -> Any:
        """Compute the output. Any channels are next to the batch axis, and `views` may be None."""
        raise NotImplementedError

    def _hold(self, variable: Any) -> None:
        weight = _variables.as_weight(variable)
        if any(weight is held for held in self._held):
            return
        setattr(self, f"_weight_{len(self._held)}", weight)  # tf.train.Checkpoint sees no lists
        self._held = [*self._held, weight]
        if weight.trainable:
            self._thawed = (*self._thawed, id(weight))
        if IS_KERAS_3 and not self.trainable:
            weight.trainable = False  # as add_weight does

    # Calls.

    def build(self, input_shape: Any) -> None:
        self.compute_output_shape(input_shape)
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self._call(inputs)

    @FRAMEWORK.as_written
    def _call(self, inputs: Any) -> Any:
        data, views = self._split(inputs)
        self._output_shape_for(
            tensors.static_shape(self._TAKES, data),
            None if views is None else tensors.static_shape(self._scan.form, views),
        )
        self._check_precision(views)
        return layers.by_channel(
            current_backend(), lambda x: self._compute(x, views), self._scan.ndim, data
        )

    def _run(self, function: Callable[..., Any], views: Any, *data: Any, **options: Any) -> Any:
        """Call the core's `function(backend, *data, geometry, **options)`."""
        backend = current_backend().for_call(data)
        if views is None:
            return backend.call(function, *data, self._traceable, **options)
        return backend.call(_with_views, function, self._traceable, views, *data, **options)

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        shapes = self._split(input_shape) if self._is_nested(input_shape) else (input_shape, None)
        return self._output_shape_for(*(None if s is None else tuple(s) for s in shapes))

    @staticmethod
    def _is_nested(input_shape: Any) -> bool:
        return isinstance(input_shape, (list, tuple)) and any(
            isinstance(entry, (list, tuple, *FRAMEWORK.shapes)) for entry in input_shape
        )

    def _split(self, inputs: Any) -> tuple[Any, Any]:
        if not isinstance(inputs, (list, tuple)):
            return inputs, None
        if len(inputs) not in (1, 2):
            raise ValueError(
                f"inputs must be a {self._TAKES} or [{self._TAKES}, {self._scan.form}], "
                f"got a list of {len(inputs)}"
            )
        return inputs[0], inputs[1] if len(inputs) == 2 else None

    def _output_shape_for(self, data: Any, views: Any) -> tuple[Any, ...]:
        weighting = getattr(self, "weighting", "auto")
        return layers.output_shape(self._scan, self._TAKES, self._GIVES, data, views, weighting)

    def _check_precision(self, views: Any) -> None:
        dtype = current_backend().dtype_name(views) if hasattr(views, "dtype") else ""
        if dtype.endswith("float16"):
            raise TypeError(
                f"{self._scan.form} must be float32 or float64, got {dtype}; under mixed "
                "precision, give autocast=False to the subclassed model or layer around this one, "
                'and dtype="float32" to layers that compute them'
            )

    @property
    def supports_jit(self) -> bool:
        """Keras asks this when it compiles a model, and keeps the model off XLA if it is false."""
        return self._jit_allowed and FRAMEWORK.can_compile()

    @supports_jit.setter
    def supports_jit(self, allowed: bool) -> None:
        self._jit_allowed = allowed

    # Saving.

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "geometry": self._geometry.get_config()}
        if self._geometry.learnable:
            config["geometry_variables"] = {
                name: self._to_config(value) for name, value in self._scan.tensors.items()
            }
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        config = dict(config)
        geometry = Geometry.from_config(config.pop("geometry", None))
        variables = config.pop("geometry_variables", {})
        if live := {name: _variables.from_config(value) for name, value in variables.items()}:
            geometry = geometry.replace(**live)
        return cls(geometry, **config)

    def _to_config(self, value: Any) -> Any:
        def is_trainable(variable: Any) -> bool:
            weight = _variables.as_weight(variable)
            return weight.trainable if self.trainable else id(weight) in self._thawed

        return _variables.to_config(value, is_trainable)

    def save_own_variables(self, store: Any) -> None:
        for index, weight in enumerate(self._weights_in_order()):
            store[str(index)] = weight.numpy()

    def load_own_variables(self, store: Any) -> None:
        weights = self._weights_in_order()
        if len(store.keys()) != len(weights):
            raise ValueError(
                f"the file must hold {len(weights)} weights for the layer {self.name!r}, "
                f"got {len(store.keys())}"
            )
        for index, weight in enumerate(weights):
            weight.assign(store[str(index)])

    def _weights_in_order(self) -> list[Any]:
        """Return the weights that `_hold` added, and then any that a subclass added itself."""
        return list({id(weight): weight for weight in (*self._held, *self.weights)}.values())


def _traceable(geometry: Geometry) -> Geometry:
    """Keep the weights' current values in a geometry, since JAX and PyTorch hide them in traces."""
    scan = scan_of(geometry)
    now = scan.snapshot_if_known() if scan.tensors else None
    return geometry_of(now.with_tensors(scan.tensors, scan.frozen)) if now else geometry


def _with_views(
    backend: Backend, function: Any, geometry: Geometry, views: Any, /, *data: Any, **options: Any
) -> Any:
    return function(backend, *data, layers.with_views(geometry, views), **options)
