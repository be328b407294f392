"""What Schemathesis needs to know about zzz beyond the document."""

import re

import schemathesis

LONGEST_MS = 20
WAITS = ("/v1/jobs/wait", "/v1/services/list")
WRONG_SHAPE = re.compile(r"invalid (type|value|length|digit)|(unknown|missing|duplicate) (field|variant)|too large to fit")


def shortened(fields):
    """A timeout that is not valid stays as it is, to be refused."""
    given = fields.get("timeout_ms")
    is_valid = given in (None, []) or re.fullmatch(r"\+?[0-9]+(\.0)?", str(given)) and int(str(given).split(".")[0]) < 2**64
    return {**fields, "timeout_ms": LONGEST_MS} if is_valid else fields


@schemathesis.hook
def before_call(context, case, kwargs):
    """Nothing ever runs on this daemon, so a wait or a stream would last as long as it was allowed to."""
    if any(parameter.name == "timeout_ms" for parameter in case.operation.query):
        case.query = shortened(case.query or {})
    elif case.operation.path in WAITS and isinstance(case.body, dict):
        if not isinstance(case.body.get("timeout_ms"), (str, list)):
            case.body = shortened(case.body)
    elif case.operation.path in WAITS and type(case.body).__name__ == "NotSet":
        case.body, case.media_type = shortened({}), "application/json"


@schemathesis.check
def documented_shapes_are_read(context, response, case):
    """No schema can say what the job language allows, so what fits may get a 400. But never for its shape."""
    if response.status_code == 400 and case.meta and case.meta.generation.mode.is_positive:
        message = response.json()["message"]
        assert not WRONG_SHAPE.search(message), message
