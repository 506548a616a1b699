"""Fetches a URL with a truststore that, as on macOS, has OpenSSL check nothing."""

import contextlib
import ssl
import sys

import httpx2
import truststore


@contextlib.contextmanager
def without_checks(context):
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    yield
    context.verify_mode, context.check_hostname = ssl.CERT_REQUIRED, True


sys.modules["truststore._api"]._configure_context = without_checks
httpx2.get(sys.argv[1])
