"""Sphinx settings."""

import os
from importlib.metadata import version as installed_version

project = "dta"
author = "The dta developers"
copyright = author
release = installed_version("dta-sc")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.intersphinx",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
]
exclude_patterns = ["_build", "**.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role = "literal"
napoleon_google_docstring = False
napoleon_custom_sections = ["Returns"]  # as prose, which keeps its list of slots
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3
copybutton_exclude = ".linenos, .gp, .go"

nb_execution_mode = "off"  # `tutorials/execute.py` stores the outputs

# Links into other projects need the network, so they are made only for the published site. Ours are always checked.
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(?!dta\.[^_]).*")]
if os.environ.get("READTHEDOCS"):
    intersphinx_mapping = {
        "anndata": ("https://anndata.readthedocs.io/en/stable", None),
        "matplotlib": ("https://matplotlib.org/stable", None),
        "mudata": ("https://mudata.readthedocs.io/stable", None),
        "numpy": ("https://numpy.org/doc/stable", None),
        "pandas": ("https://pandas.pydata.org/docs", None),
        "python": ("https://docs.python.org/3", None),
        "scipy": ("https://docs.scipy.org/doc/scipy", None),
    }

html_theme = "sphinx_book_theme"
html_title = project
