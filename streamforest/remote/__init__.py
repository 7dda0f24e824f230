"""Asking web services, such as a schema registry, and the secrets that they need."""
