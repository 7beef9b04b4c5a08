"""Strikes jaxbuild's commands with real faults, and checks that nothing is lost: docs/faults.md."""
