"""Run the command line as `python -m dta`."""

from dta.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
