"""From what a client sent to what an engine can read: `load` reads bytes and headers, `render` touches pixels."""
