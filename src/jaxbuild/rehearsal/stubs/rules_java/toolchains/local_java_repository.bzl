def local_java_repository(**_attributes):
    pass
