"""PYRO-NN-Layers 0.1.0 had this module path."""
