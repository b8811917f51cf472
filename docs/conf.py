"""The settings of the manual's site. `make docs` builds it, and fails on any broken link or anchor."""

import sys
from pathlib import Path

import wakeline

sys.path.append(str(Path(__file__).parent))  # for command_line.py

project = "Wakeline"
release = wakeline.__version__
extensions = ["cyclopts.ext.sphinx", "myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_title = f"Wakeline {release}"
html_theme = "furo"
html_show_copyright = False

smartquotes = False  # it would turn the two hyphens of an option into a dash
myst_heading_anchors = 3
default_role = "code"  # docstrings put code between single backticks, as Markdown does
# scikit-learn adds these methods to every estimator, with links into its own manual.
_ROUTING = ", ".join(f"set_{method}_request" for method in ("fit", "predict", "predict_proba", "score", "transform"))
autodoc_default_options = {"members": True, "member-order": "bysource", "exclude-members": _ROUTING}
autodoc_typehints = "none"  # the docstrings give shapes and units, which say more
napoleon_use_ivar = True

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "remove"
