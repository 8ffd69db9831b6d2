"""The layers under tf.distribute, against one device."""

import json

import pytest
import tensorflow as tf

import pyronn_layers as pl
from tests.layers_support import chain, fit, gain, values
from tests.support import noise, relative_error, run_python, small_geometry
from tests.workers import run_workers

FAN = small_geometry("fan")
X, Y = noise(4, 11, 14, 1), noise(4, 11, 14, 1, seed=1)
RATE = 0.1


def build():
    return chain(
        X.shape[1:],
        gain(0.5),
        pl.layers.Projection(FAN.replace(detector_offset=tf.Variable(0.7))),
        pl.layers.FilteredBackprojection(FAN, trainable_filter=True),
    )


def gradients(model, x, y):
    """This part's share of the gradients of the whole batch's mean squared error."""
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum((model(x) - y) ** 2) / Y.size
    return tape.gradient(loss, model.trainable_weights)


def print_gradients(strategy):
    assert strategy.num_replicas_in_sync == 2
    with strategy.scope():
        model = build()
    batches = strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensor_slices((X, Y)).batch(4)
    )

    @tf.function
    def step(batch):
        shares = strategy.run(lambda x, y: gradients(model, x, y), batch)
        return [strategy.reduce("sum", share, None) for share in shares]

    print(json.dumps([gradient.numpy().tolist() for gradient in step(next(iter(batches)))]))
    return model


def on_two_cpus():
    # TensorFlow refuses this once an op has run, so it also shows that our import has run none.
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    model = print_gradients(strategy)
    before = values(model.trainable_weights)
    with strategy.scope():
        fit(model, X, Y, RATE, batch_size=4)
    steps = zip(before, values(model.trainable_weights), strict=True)
    print(json.dumps([((old - new) / RATE).tolist() for old, new in steps]))


def as_a_worker():
    print_gradients(tf.distribute.MultiWorkerMirroredStrategy())


def check(lines):
    expected = gradients(build(), X, Y)
    assert len(expected) == 3 and len(lines) == 2
    for line in lines:
        for actual, one_device in zip(json.loads(line), expected, strict=True):
            assert relative_error(actual, one_device) < 1e-4


@pytest.mark.slow
def test_mirrored_strategy_by_hand_and_in_fit():
    check(run_python(f"from {__name__} import *; on_two_cpus()").splitlines())


@pytest.mark.slow
def test_multi_worker_mirrored_strategy():
    check(run_workers(f"from {__name__} import *; as_a_worker()"))
