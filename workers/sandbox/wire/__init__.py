"""The proxy's connections, and what it reads on them: HTTP messages, hidden routes, recorded traffic and SOCKS."""
