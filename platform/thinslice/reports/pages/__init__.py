"""The templates of the pages. Everything that fills them is escaped."""

import re

import jinja2

PAGES = jinja2.Environment(loader=jinja2.PackageLoader(__name__, ""), autoescape=True, trim_blocks=True)
PAGES.filters["headings"] = lambda html: re.findall(r'<h2 id="([\w-]+)">([^<]+)</h2>', html)
