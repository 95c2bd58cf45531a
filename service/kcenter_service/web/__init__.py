"""The live page: static files that use the HTTP API like any other client."""
