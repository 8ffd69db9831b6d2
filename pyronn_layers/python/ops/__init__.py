"""The module path that PYRO-NN-Layers 0.1.0 had."""
