"""Find where in the body radiotherapy dose is tied to a complication, and model its risk."""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported at its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
