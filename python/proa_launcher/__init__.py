"""The `proa` command and the `paddle` alias.

They live outside the package `proa` so that a process pays for the engine only when it imports it.
"""
