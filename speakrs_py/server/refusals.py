"""From an error to its status, with a body that OpenAI's client reads."""

import logging

from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from speakrs_py import errors

logger = logging.getLogger(__name__)

_INVALID = RequestValidationError, WebSocketRequestValidationError, ValidationError
EXPECTED = HTTPException, errors.SpeakrsError, *_INVALID

_STATUSES = {
    (errors.UsageError, errors.AudioError, errors.TranscriptError, errors.VoiceError): 400,
    (errors.Cancelled,): 499,  # nobody is left to read it
    (errors.ModelError, errors.DeviceError): 503,
}
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def refusal(error: Exception) -> JSONResponse:
    message, param, headers = str(error), None, None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, _INVALID):
        first = error.errors()[0]  # its input, which may be audio, is not sent back
        param = next((str(part) for part in first["loc"] if part not in ("body", "query")), "body")
        status, message = 400, f"{param}: {first['msg'].removeprefix('Value error, ')}"
    else:
        status = next((code for kinds, code in _STATUSES.items() if isinstance(error, kinds)), 500)
    if status >= 500:
        logger.error("%s", message)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    body = {"message": message, "type": kind, "param": param, "code": _CODES.get(status)}
    return JSONResponse({"error": body}, status, headers)
