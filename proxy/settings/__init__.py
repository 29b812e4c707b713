"""What an operator can set, and where it is read from.

`schema.py` declares every setting once, in three layers. `ModelSettings` can differ from one model to the next,
`SanitizerSettings` adds the limits on media, and `Settings` adds what only the server needs. `sources.py` reads them
from flags, environment variables and the configuration file, which win over each other in that order.
"""

from proxy.settings.schema import Settings

__all__ = ["Settings"]
