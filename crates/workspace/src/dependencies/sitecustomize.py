"""Makes Python import a project from a worktree, though it is installed from the main checkout.

Python runs this as it starts, after it has read the `.pth` files of editable installs. The file
`paths` beside it has the checkout, the worktree, and then the folders that stay where they are.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))

with open(os.path.join(HERE, "paths"), "rb") as listing:
    CHECKOUT, WORKTREE, *KEPT = os.fsdecode(listing.read()).rstrip("\0").split("\0")


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def relocated(value: object) -> object:
    """Gives `value` with every path in it that leads into the checkout pointed at the worktree."""
    if isinstance(value, list):
        value[:] = map(relocated, value)
    elif isinstance(value, dict):
        value.update({key: relocated(item) for key, item in value.items()})
    elif isinstance(value, str) and os.path.isabs(value):
        real = os.path.realpath(value)
        if is_inside(real, CHECKOUT) and not any(is_inside(real, kept) for kept in KEPT):
            return WORKTREE + real[len(CHECKOUT) :]
    return value


def relocate_editable_finders() -> None:
    """Some build backends install a finder with a table from module names to paths."""
    holders: list[object] = [module for name, module in sys.modules.items() if "editable" in name]
    holders += [
        finder for finder in sys.meta_path if "editable" in getattr(finder, "__module__", "")
    ]
    for holder in holders:
        for name, table in list(getattr(holder, "__dict__", {}).items()):
            if isinstance(table, dict) and not name.startswith("__"):
                relocated(table)


def run_the_hidden_hook() -> None:
    """Python runs only the first module of this name, and the system may have its own."""
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


sys.path[:] = [entry for entry in sys.path if entry != HERE]
relocated(sys.path)
relocate_editable_finders()
run_the_hidden_hook()
