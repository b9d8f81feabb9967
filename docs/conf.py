import fastvote

project = "fastvote"
release = fastvote.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
default_role = "literal"
numpydoc_show_class_members = False


def setup(app):
    def escape_shapes(app, what, name, member, options, lines):
        # reStructuredText would read the attribute in "shape (n_features_in_,)" as a link.
        lines[:] = [line.replace("_,)", r"\_,)") for line in lines]

    app.connect("autodoc-process-docstring", escape_shapes)
