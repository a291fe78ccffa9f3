"""The only package that imports Ray."""

from thinslice.cluster.session import configure

configure()
