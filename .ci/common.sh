# The settings and functions that the steps share. Each step runs in the project's root.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pyronn-layers
tools=$cache/tools
export PATH=$PWD/.venv/bin:$PATH
# Packages are installed without bytecode, so Python must be free to keep what it compiles.
unset PYTHONDONTWRITEBYTECODE

# Installs the newest PyTorch, JAX and Keras, without TensorFlow, and makes theirs the Python in use.
# The newest JAX needs a later Python than some systems have, so this one comes from conda-forge.
use_newest_frameworks() {
  local prefix=$cache/fronts
  {
    flock 9
    [ -x "$prefix/bin/python" ] ||
      micromamba create -y -q -p "$prefix" --override-channels -c conda-forge python=3.13
    uv pip install -q --python "$prefix/bin/python" --upgrade-package={torch,jax,jaxlib,keras} \
      torch jax keras astra-toolbox deepinv hypothesis matplotlib pytest scipy tqdm zarr
  } 9>"$prefix.lock"
  export PATH=$prefix/bin:$PATH
  uv pip list -q --python "$prefix/bin/python" | grep -E '^(torch|jax|keras) '
  # JAX's tests spend their time in LLVM. XLA's own passes, which can change results, stay on.
  export JAX_DISABLE_MOST_OPTIMIZATIONS=1
}

# The Keras layers' tests that run on every backend.
on_any_backend=(tests/layers/test_{backends,data_consistency_layer}.py
  tests/examples/test_learning_examples.py::test_the_primal_dual_network_beats_fbp)

# Runs `uv build`. Making an sdist writes into the checkout, so only one step may do it at a time.
package() { flock build/package.lock uv build -q --python .venv "$@"; }

# Waits until no other step uses the environments of `tools.matrix`, and holds them until this one ends.
lock_environments() {
  exec 8>"$cache/environments.lock"
  flock 8
}

# Installs a wheel or an sdist with pip, and examines the result from outside the checkout.
check_installation() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  python -m pip install -qq --no-deps --target "$folder/site" "$1"
  cd "$folder"
  PYTHONPATH=$folder/site python site/bin/pyronn-layers doctor | tee report
  grep -q "^pyronn-layers .* at $folder/site/" report
  grep -q "^built with .*; CUDA kernels for " report
)
