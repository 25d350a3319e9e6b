"""The starter app as a staging server: over https if asked, under a path, and strict about its name."""

import datetime
import importlib.util
import re
import sqlite3
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.docs import ROOT
from tests.support.starter import FILE, edit


def certificate(file):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return file


def query(folder, statement, *values):
    with closing(sqlite3.connect(folder / "notes.db", timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


def notes(folder):
    return [text for (text,) in query(folder, "SELECT text FROM notes")]


@contextmanager
def staging_server(folder, prefix="", pem=None):
    """Yields its address. Its database is `notes.db` in the folder."""
    spec = importlib.util.spec_from_file_location("app", ROOT / "cli/starter/starter-app/app.py")
    spec.loader.exec_module(app := importlib.util.module_from_spec(spec))
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "notes.db")) as db:
        db.executescript(app.SCHEMA)
    app.query = lambda *arguments: query(folder, *arguments)

    class Pages(app.Pages):
        def parse_request(self):
            if not super().parse_request():
                return False
            if self.headers.get("Origin", origin) != origin or not origin.endswith(self.headers["Host"]):
                return self.send_error(400, "Not my name")
            if not self.path.startswith(prefix):
                return self.send_error(404, "Not my path")
            self.path = self.path.removeprefix(prefix)
            if self.path == "/count":
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b'{"meta": [{"id": 1, "version": 3}]}')
                return False
            write = self.wfile.write
            # Links and redirects are whole addresses, as many apps make them.
            self.wfile.write = lambda data: write(re.sub(rb"(href=|Location: )/", rb"\1%s/" % url.encode(), data))
            return True

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        origin = f"{'https' if pem else 'http'}://localhost:{server.server_port}"
        url = origin + prefix
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield url
        finally:
            server.shutdown()


def set_app(*lines):
    """Replace how the starter's app is run."""
    text = FILE.read_text()
    edit(text[text.index('seed = "') : text.index('ready = "')], "\n".join([*lines, ""]))
