"""What came of a test run."""
