"""The pool, and reading one run onward from its cursors. Nothing here writes to a sweep."""
