"""Pure functions from a recipe, a release and facts to steps and findings. No I/O."""
