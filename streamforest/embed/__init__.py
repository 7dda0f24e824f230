"""The random-tree embedding."""
