"""What is true of a machine and of a source tree."""
