"""The built-in model's HTTP server: a thread of the calling process, on loopback."""

import socket
from functools import cache
from threading import Thread

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from helpers.agents.builtin.api import ChatRequest, complete
from helpers.agents.builtin.engine import Engine, RequestError

MAX_REQUEST_BYTES = 32_000_000


def refusal(status: int, message: str, code: str, param: str | None = None) -> JSONResponse:
    return JSONResponse(
        {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}, status
    )


def make_app(engine: Engine, port: int) -> Starlette:
    hosts = [f"127.0.0.1:{port}", f"localhost:{port}"]

    async def chat(request: Request) -> JSONResponse:
        # A web page can reach a loopback port. It cannot forge these two headers.
        if request.headers.get("host") not in hosts:
            return refusal(421, "The Host header must name this machine.", "invalid_host")
        if request.headers.get("origin") not in [None, *(f"http://{host}" for host in hosts)]:
            return refusal(403, "Requests from web pages are refused.", "invalid_origin")
        if int(request.headers.get("content-length", MAX_REQUEST_BYTES + 1)) > MAX_REQUEST_BYTES:
            return refusal(413, f"State a Content-Length of at most {MAX_REQUEST_BYTES:,} bytes.", "request_too_large")
        try:
            return JSONResponse(
                await run_in_threadpool(complete, engine, ChatRequest.model_validate_json(await request.body()))
            )
        except ValidationError as error:
            problem = error.errors()[0]
            param = ".".join(map(str, problem["loc"]))
            return refusal(400, f"{param or 'request'}: {problem['msg']}", "invalid_value", param)
        except RequestError as error:
            return refusal(400, str(error), error.code)

    return Starlette(routes=[Route("/v1/chat/completions", chat, methods=["POST"])])


def serve(engine: Engine) -> str:
    """Serve on a free port until the process ends. Returns the base URL."""
    listener = socket.create_server(("127.0.0.1", 0))  # already listening, so a first request just waits its turn
    port = listener.getsockname()[1]
    server = uvicorn.Server(uvicorn.Config(make_app(engine, port), log_config=None, access_log=False, lifespan="off"))
    Thread(target=server.run, args=([listener],), daemon=True).start()
    return f"http://127.0.0.1:{port}/v1"


@cache
def builtin_url() -> str:
    return serve(Engine())
