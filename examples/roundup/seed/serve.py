"""Roundup through its WSGI handler, since roundup-server will not run as root, as CI jobs often do."""

import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

from roundup.cgi.wsgi_handler import RequestDispatcher


class Server(ThreadingMixIn, WSGIServer):
    pass


make_server("127.0.0.1", int(sys.argv[1]), RequestDispatcher("tracker"), Server).serve_forever()
