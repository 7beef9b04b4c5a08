#!/bin/sh
mkdir -p "$1" && cp jaxlib/tools/dist/*.whl "$1"
