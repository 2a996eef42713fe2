"""What makes the first answer after a reload quick makes no later one slow or unsafe."""

import asyncio
import socket
import ssl
from contextlib import closing

from b4tui.runtime.models import chat_models
from b4tui.runtime.process.uvicorn_server import listen


async def test_the_runtimes_connections_send_small_writes_at_once():
    delays_are_off = asyncio.get_running_loop().create_future()

    def note(_, writer):
        with closing(writer):
            accepted = writer.get_extra_info("socket")
            delays_are_off.set_result(accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

    listener = listen(0)
    with socket.create_connection(listener.getsockname()):
        async with await asyncio.start_server(note, sock=listener):
            assert await delays_are_off


def test_a_local_model_reads_the_certificates_only_when_it_is_redirected_to_https():
    plain = chat_models._Endpoint("openai", "http://127.0.0.1/v1")._tls_context()
    usual = chat_models._Endpoint("openai", "https://127.0.0.1/v1")._tls_context()
    assert not plain.get_ca_certs()
    assert (usual.verify_mode, usual.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert plain.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="x").context is usual
    with plain.wrap_socket(socket.socket(), server_hostname="x") as wrapped:
        assert wrapped.context is usual
