"""A site as data."""
