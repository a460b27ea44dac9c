"""A TCP relay on loopback that stands for a hospital's network, and can fail like one."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    """With `tunnel`, it is an HTTP CONNECT proxy whose every tunnel leads to the target."""

    def __init__(self, target_port, *, tunnel=False):
        self.target_port = target_port
        self.delay = 0
        self.is_down = False
        self.cut_after = None
        self.bytes_up = 0
        self.tunnels = []
        self._tunnel = tunnel
        self._sockets = set()
        self._silenced = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Reset every open connection."""
        for end in list(self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def silence(self):
        """Forget the open connections without a word to either end, as a NAT does."""
        self._silenced |= self._sockets

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with suppress(OSError), near:
            if self.is_down:
                return
            if self._tunnel:
                request = b""
                while not request.endswith(b"\r\n\r\n"):
                    request += near.recv(1) or b"\r\n\r\n"
                self.tunnels.append(request.split()[1].decode())
                near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", self.target_port)) as far:
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets |= {near, far}
                back = threading.Thread(target=self._pump, args=[far, near, False], daemon=True)
                back.start()
                self._pump(near, far, True)
                back.join()
                self._sockets -= {near, far}

    def _pump(self, source, sink, is_up):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source in self._silenced:
                    continue
                time.sleep(self.delay)
                self.bytes_up += is_up * len(data)
                if self.cut_after is not None and self.bytes_up > self.cut_after:
                    self.cut_after = None
                    break
                sink.sendall(data)
        if source not in self._silenced:
            for end in (source, sink):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
