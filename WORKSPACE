workspace(name = "pyronn_layers")

# Bazel would download these three. The build needs only its native rules.
local_repository(
    name = "bazel_skylib",
    path = "bazel/stand_ins/bazel_skylib",
)

local_repository(
    name = "rules_cc",
    path = "bazel/stand_ins/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "bazel/stand_ins/rules_python",
)

register_toolchains("//bazel:all")
