"""The templates of the pages. Everything that fills them is escaped."""

import jinja2

PAGES = jinja2.Environment(loader=jinja2.PackageLoader(__name__, ""), autoescape=True, trim_blocks=True)
