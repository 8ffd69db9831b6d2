"""Bazel's own packages call this only to document themselves."""

def bzl_library(**_):
    pass
