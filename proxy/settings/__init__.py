"""What an operator can set, and where it is read from.

`schema.py` declares every setting once. `sources.py` reads them from flags, variables and the configuration file.
"""

from proxy.settings.schema import Settings

__all__ = ["Settings"]
