"""Which JAX works on a machine, by which route, and why not the others. No I/O."""
