"""Downloads, sources, the cache, and the unpacked packages."""
