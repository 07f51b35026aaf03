"""Running a command in unprivileged Linux namespaces, where it changes no real file and reaches only listed addresses.

`view.py` is the interface. The other modules run in the launcher, which starts once for each command, and so they
import only the standard library.
"""
