"""Everything that listens. A service is typed functions, and a front serves it over a protocol."""
