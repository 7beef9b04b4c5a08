def _nothing(**_attributes):
    pass

java_binary = _nothing
java_import = _nothing
java_library = _nothing
java_runtime = native.java_runtime
java_toolchain = _nothing
