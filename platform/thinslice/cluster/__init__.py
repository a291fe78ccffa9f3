"""The only room that imports Ray."""

from thinslice.cluster.session import configure

configure()
