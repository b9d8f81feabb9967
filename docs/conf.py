from importlib.metadata import version as installed_version

project = "fastvote"
release = installed_version(project)

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
default_role = "literal"
numpydoc_show_class_members = False
