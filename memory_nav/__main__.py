"""Runs `python -m memory_nav`."""

from memory_nav.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
