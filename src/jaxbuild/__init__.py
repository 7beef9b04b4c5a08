"""A working GPU JAX on an HPC cluster, without root."""
