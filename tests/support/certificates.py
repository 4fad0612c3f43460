"""TLS for servers on loopback."""

import subprocess

_REQUEST = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext"


def create_self_signed_certificate(directory):
    """A file with the certificate, for clients, and one with the key too, for the server."""
    key, certificate, both = directory / "key.pem", directory / "ca.pem", directory / "server.pem"
    arguments = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*_REQUEST.split(), *arguments], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    return certificate, both
