"""Everything the window can do, without Qt.

Names are imported on first use, so that starting a command costs only what the command needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
