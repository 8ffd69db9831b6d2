"""A platform and a C++ toolchain for each compiler that configure.py found."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load(
    "@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl",
    "artifact_name_pattern",
    "env_entry",
    "env_set",
    "feature",
    "flag_group",
    "flag_set",
    "tool_path",
)

_COMPILE = [ACTION_NAMES.cpp_compile]
_LINK = [ACTION_NAMES.cpp_link_dynamic_library]

def _flags(actions, flags):
    return [flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])] if flags else []

def _config(ctx):
    tools = {name: "/bin/false" for name in ["cpp", "gcov", "ld", "nm", "objdump", "strip"]}
    tools.update(gcc = ctx.attr.compiler, ar = ctx.attr.archiver)
    own = feature(
        name = "configured_flags",
        enabled = True,
        flag_sets = _flags(_COMPILE, ctx.attr.flags) +
                    _flags(_LINK, ctx.attr.link_flags),
        # Makes Bazel compile again when the compiler changes under the same path.
        env_sets = [env_set(_COMPILE, [env_entry("COMPILER", ctx.attr.version)])],
    )
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.label.name,
        compiler = "gcc",
        target_cpu = ctx.attr.cpu,
        target_libc = "default",
        target_system_name = ctx.attr.os,
        tool_paths = [tool_path(name = name, path = path) for name, path in tools.items()],
        cxx_builtin_include_directories = ["/"],
        features = [own],
        artifact_name_patterns = [
            artifact_name_pattern(category_name = "dynamic_library", prefix = "", extension = ".dll"),
        ] if ctx.attr.os == "windows" else [],
    )

_toolchain_config = rule(
    implementation = _config,
    attrs = {name: attr.string() for name in ["archiver", "compiler", "cpu", "os", "version"]} |
            {name: attr.string_list() for name in ["flags", "link_flags"]},
    provides = [CcToolchainConfigInfo],
)

def _platform_with_toolchain(name, os, cpu, **settings):
    native.constraint_value(name = name + "_tag", constraint_setting = ":wheel_tag")
    constraints = ["@platforms//os:" + os, "@platforms//cpu:" + cpu, ":%s_tag" % name]
    native.platform(name = name, constraint_values = constraints)
    _toolchain_config(name = name + "_config", os = os, cpu = cpu, **settings)
    native.filegroup(name = name + "_files")
    kinds = ["all", "compiler", "dwp", "linker", "objcopy", "strip"]
    native.cc_toolchain(
        name = name + "_cc",
        toolchain_config = name + "_config",
        supports_param_files = False,
        **{kind + "_files": name + "_files" for kind in kinds}
    )
    native.toolchain(
        name = name + "_toolchain",
        target_compatible_with = constraints,
        toolchain = name + "_cc",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )

def platforms_with_toolchains(toolchains):
    """Declares //bazel:NAME, for --platforms, and a toolchain for each entry of the dictionary."""
    for name, settings in toolchains.items():
        _platform_with_toolchain(name, **settings)
