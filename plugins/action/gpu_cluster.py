from ..plugin_utils._progress import ProgressRelay as ActionModule

__all__ = ["ActionModule"]
