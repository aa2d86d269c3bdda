"""Argument parsing and dispatch for the `memory_nav` command."""
