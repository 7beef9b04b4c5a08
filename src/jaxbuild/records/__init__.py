"""What jaxbuild keeps on disk about builds and test runs, and the state that follows from it."""
