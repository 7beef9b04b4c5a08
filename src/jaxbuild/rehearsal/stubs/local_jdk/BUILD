# Bazel registers these by name. Nothing asks for their type, so they are never used.
toolchain_type(name = "unused")

[
    toolchain(
        name = name,
        toolchain = ":unused",
        toolchain_type = ":unused",
    )
    for name in ("runtime_toolchain_definition", "bootstrap_runtime_toolchain_definition")
]
