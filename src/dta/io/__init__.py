"""Read the files that labs have, and save results safely."""

from dta.io._anchors import read_anchors
from dta.io._read import read
from dta.io._write import write
from dta.io._write_table import write_table

__all__ = ["read", "read_anchors", "write", "write_table"]
