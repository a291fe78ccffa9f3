from thinslice.cli import program

raise SystemExit(program())
