"""Pulling the values at a few paths out of many JSON or MessagePack records, without a Python object for each."""
