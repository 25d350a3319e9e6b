"""What the proxy reads and speaks on a connection: HTTP messages, hidden routes, recorded traffic and SOCKS."""
