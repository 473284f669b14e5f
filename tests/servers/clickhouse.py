"""ClickHouse's HTTP interface, in front of chdb, which is the real engine but cannot listen.

Usage: clickhouse.py PORT FOLDER. chdb has one user, so the logins here are only a password and the
`readonly` level that a profile would give. A late error is framed as ClickHouse 25.11 and later do,
or as older servers do for the login `old`.
"""

import base64
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

PASSWORD = "stand-in-secret"
READONLY = {"default": 0, "old": 0, "level1": 1, "level2": 2}
# A server sends its status once this much of a result is ready.
BUFFER_BYTES = 1 << 20
TAG = "abcdefghijklmnop"


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        login = self.headers.get("Authorization", "").removeprefix("Basic ")
        user, _, password = base64.b64decode(login).decode().partition(":")
        if user not in READONLY or password != PASSWORD:
            return self.reply(403, b"Code: 516. DB::Exception: Authentication failed.\n")
        self.has_started = False
        self.is_old = user == "old"
        connection = chdb.connect(sys.argv[2])
        try:
            self.run(connection, user, sql)
        except ConnectionError:
            self.close_connection = True
        except Exception as error:
            self.fail(str(error)[max(str(error).find("Code: "), 0) :].encode())
        finally:
            connection.close()

    def run(self, connection, user: str, sql: str) -> None:
        settings = dict(parse_qsl(urlsplit(self.path).query))
        output = settings.pop("default_format", "TabSeparated")
        query_id = settings.pop("query_id", "")
        connection.query(f"USE `{settings.pop('database', 'default')}`")
        # chdb picks a query's id itself, so the client's is kept where KILL can find it.
        connection.query(f"SET log_comment = {literal(query_id)}, max_threads = 1")
        sql = sql.replace("KILL QUERY WHERE query_id", "KILL QUERY WHERE Settings['log_comment']")
        if READONLY[user]:
            connection.query(f"SET readonly = {READONLY[user]}")
        if settings:
            pairs = (f"{name} = {literal(value)}" for name, value in settings.items())
            connection.query("SET " + ", ".join(pairs))
        is_query = sql.lstrip("( ").upper().startswith(("SELECT", "WITH"))
        if not is_query or not self.stream(connection.send_query(sql, output), output):
            self.reply(200, connection.query(sql, output).bytes())

    def stream(self, blocks, output: str) -> bool:
        """Sends nothing for an empty result, whose columns chdb names only when not streaming."""
        heading_lines = 2 if output.endswith("Types") else 0
        ready = b""
        for number, block in enumerate(blocks):
            # chdb names the columns anew in each block.
            ready += block.bytes().split(b"\n", heading_lines if number else 0)[-1]
            if len(ready) >= BUFFER_BYTES:
                self.chunk(ready)
                ready = b""
        if ready:
            self.chunk(ready)
        if self.has_started:
            self.chunk(b"")
        return self.has_started

    def fail(self, message: bytes) -> None:
        if not self.has_started:
            self.reply(500, message + b"\n")
        elif self.is_old:
            self.chunk(message + b"\n")
            self.chunk(b"")
        else:
            tag = TAG.encode()
            self.chunk(
                b"\r\n__exception__\r\n%s\r\n%s\n%d %s\r\n__exception__\r\n"
                % (tag, message, len(message) + 1, tag)
            )
            self.close_connection = True

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def chunk(self, data: bytes) -> None:
        if not self.has_started:
            self.has_started = True
            self.send_response(200)
            if not self.is_old:
                self.send_header("X-ClickHouse-Exception-Tag", TAG)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


# The engine stops with its last connection.
first = chdb.connect(sys.argv[2])
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front).serve_forever()
